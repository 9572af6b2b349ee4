"""`proxyrank report`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit, fit_options
from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.parsing import workers_option
from proxyrank.cli.printing import formats_option, note, print_json
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive
    from proxyrank.report import Case


@click.command()
@archive_options
@click.option("--out", required=True, type=OutputFile(".html"), help="Where to write.")
@click.option("--proxy", metavar="FILE", help="Your own rule, saved by `proxyrank choose`.")
@click.option(
    "--cost",
    type=float,
    show_default="the proxy's, or 0",
    help="The north star's gain that a launch must exceed to pay.",
)
@click.option("--incumbent", metavar="CANDIDATE", help="The metric that decides launches today.")
@click.option(
    "--matured",
    metavar="ARCHIVE",
    multiple=True,
    help="Later tests to check the rule against. Repeat for several, the newest last.",
)
@fit_options
@workers_option
@formats_option("table", "json")
def command(
    archive: "Archive",
    out: str,
    proxy: str | None,
    cost: float | None,
    incumbent: str | None,
    matured: tuple[str, ...],
    top: int,
    workers: int,
    output_format: str,
    **fitting: Any,
) -> None:
    """Put what to do, the rule and the evidence on one offline page.

    ARCHIVE is a saved archive or a table of effects. Without --proxy, a rule is chosen from it.

    \b
    Examples:
      proxyrank report archive.nc --out report.html
      proxyrank report effects.csv --north-star profit --cost 1 --incumbent clicks --out report.html
      proxyrank report archive.nc --proxy proxy.json --matured since.nc --out report.html
    """
    from proxyrank.cli import ranking_output, report_output
    from proxyrank.decisions import Proxy

    practice = {
        "proxy": Proxy.load(proxy) if proxy else None,
        "cost": cost,
        "incumbent": incumbent,
        "matured": _later_tests(matured, archive.north_star) if matured else None,
    }
    case = fit_and_report(archive, out, top, workers, fitting, **practice)
    if output_format == "json":
        ranked = ranking_output.document(case.ranking, None)
        print_json({"report": out, **report_output.document(case), **ranked})
    else:
        report_output.print_answer(case)
    ranking_output.note_caveats(case.ranking)
    note(f"Wrote {out}.")


def fit_and_report(
    archive: "Archive", out: str, top: int, workers: int, fitting: dict, **given: Any
) -> "Case":
    """Write the page. `given` holds the fields of a `Practice`."""
    from proxyrank import storage
    from proxyrank.cli.workers import executor
    from proxyrank.report.case import Case
    from proxyrank.report.practice import Practice

    practice = Practice(**given)
    practice.check(archive)
    posterior = fit(archive, log_likelihood=True, predictive=True, **fitting)
    with executor(workers) as pool:
        case = Case(archive, posterior, top, practice, pool)
        case.start()
        from proxyrank.report.page import render  # and matplotlib is loaded while they work

        with storage.atomic(out) as scratch:
            scratch.write_text(render(case), encoding="utf-8")
    return case


def _later_tests(paths: tuple[str, ...], north_star: str) -> "Archive":
    from proxyrank import io
    from proxyrank.cli.reading import note_exclusions
    from proxyrank.io.saved import archive_paths

    source = paths[0] if len(paths) == 1 else paths
    saved = bool(archive_paths(source))
    later = io.read_archive(source, north_star, need_north_star=False, replace=saved)
    note_exclusions(later)
    return later
