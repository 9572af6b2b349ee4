"""`proxyrank report`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit, fit_options
from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.printing import note, print_paragraph
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@archive_options
@click.option("--out", required=True, type=OutputFile(".html"), help="Where to write.")
@fit_options
def command(archive: "Archive", out: str, top: int, **fitting: Any) -> None:
    """Put the ranking and its evidence on one offline page.

    ARCHIVE is a saved archive or a table of effects.

    \b
    Examples:
      proxyrank report archive.nc --out report.html
      proxyrank report effects.csv --north-star profit --top 3 --out report.html
    """
    from proxyrank.cli.ranking_output import conclusion, note_caveats
    from proxyrank.report import write_report

    posterior = fit(archive, log_likelihood=True, predictive=True, **fitting)
    ranking = write_report(archive, out, posterior, top=top)
    print_paragraph(conclusion(ranking))
    note_caveats(ranking)
    note(f"Wrote {out}.")
