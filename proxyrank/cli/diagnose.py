"""`proxyrank diagnose`"""

from typing import TYPE_CHECKING

import click

from proxyrank.cli.parsing import assignments, numbers, repeated, seed_option, split, workers_option
from proxyrank.cli.printing import formats_option, print_frame, print_json, print_paragraph
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@archive_options
@click.option("--splits", default=100, show_default=True, help="Random held-out splits.")
@click.option("--resamples", default=1000, show_default=True, help="Draws behind each interval.")
@repeated(
    "--ranking-size",
    "ranking_sizes",
    "K,K",
    numbers(click.INT),
    "Also rank on this many experiments, for a learning curve.",
)
@repeated(
    "--group",
    "groups",
    "NAME=A,B,C",
    assignments,
    "Also run the instrument on these candidates. Repeat for each group.",
)
@click.option(
    "--posterior",
    type=click.Path(exists=True, dir_okay=False),
    help="A fit saved by `rank --out`, whose verdict and leader are used.",
)
@click.option(
    "--complete", is_flag=True, help="Try the slow estimators on every split. It takes minutes."
)
@seed_option
@workers_option
@click.option("--details", is_flag=True, help="Print every check's table too, as JSON always does.")
@formats_option("table", "json")
def command(
    archive: "Archive",
    splits: int,
    resamples: int,
    ranking_sizes: list[int],
    groups: dict[str, str],
    posterior: str | None,
    complete: bool,
    seed: int,
    workers: int,
    details: bool,
    output_format: str,
) -> None:
    """Check whether an archive can rank proxies, and how.

    The advice says whether to correct for the sampling error that candidates share with the north
    star. Alerts say if the leader fails in an area or a period, or if a metric's definition seems
    to have changed. ARCHIVE is a saved archive or a table of effects.

    \b
    Examples:
      proxyrank diagnose archive.nc
      proxyrank diagnose effects.csv --north-star profit --format json
      proxyrank diagnose archive.nc --details --ranking-size 20 --ranking-size 50
      proxyrank diagnose archive.nc --details --group declared=visits,clicks,orders
    """
    from proxyrank import diagnostics, models
    from proxyrank.cli.workers import executor

    with executor(workers) as pool:
        diagnosis = diagnostics.diagnose(
            archive,
            seed,
            splits=splits,
            resamples=resamples,
            ranking_sizes=ranking_sizes,
            groups={name: split([text]) for name, text in groups.items()},
            posterior=models.load_posterior(posterior) if posterior else None,
            complete=complete,
            executor=pool,
        )
    if output_format == "json":
        print_json(diagnostics.summary(diagnosis))
        return
    for key, heading in diagnostics.SECTIONS.items():
        if sentences := diagnosis.attrs[key]:
            click.echo(heading)
            for sentence in sentences:
                print_paragraph([sentence], bullet="- ")
            click.echo()
    if details or ranking_sizes or groups:
        for title, table in diagnostics.tables(diagnosis).items():
            print_paragraph([title])
            print_frame(table, "table")
