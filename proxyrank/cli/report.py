"""`proxyrank report`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit, fit_options, note_caveats, output_file, print_paragraph
from proxyrank.cli.printing import note
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@archive_options
@click.option(
    "--out",
    required=True,
    metavar="FILE.html",
    callback=output_file(".html"),
    help="Where to write.",
)
@fit_options
def command(archive: "Archive", out: str, top: int, **fitting: Any) -> None:
    """Put the ranking and all its evidence on one page, which opens offline.

    \b
    Examples:
      proxyrank report archive.nc --out report.html
      proxyrank report effects.csv --north-star profit --top 3 --out report.html
    """
    from proxyrank.report import wording, write_report

    posterior = fit(archive, log_likelihood=True, predictive=True, **fitting)
    ranking = write_report(archive, out, posterior, top=top)
    print_paragraph([wording.headline(ranking), *wording.confidence(ranking)])
    note_caveats(ranking)
    note(f"Wrote {out}.")
