"""`proxyrank diagnose`"""

import csv
import textwrap
from typing import TYPE_CHECKING

import click

from proxyrank.cli.printing import print_frame, print_json
from proxyrank.cli.reading import archive_options, assignments

if TYPE_CHECKING:
    from proxyrank.archive import Archive

SECTIONS = {"advice": "Advice", "findings": "Findings", "not_run": "Not checked"}


@click.command()
@archive_options
@click.option("--splits", default=100, show_default=True, help="Random held-out splits.")
@click.option("--resamples", default=1000, show_default=True, help="Draws behind each interval.")
@click.option(
    "--ranking-size",
    "ranking_sizes",
    type=int,
    multiple=True,
    help="Also rank on this many experiments, for a learning curve. Repeat for each.",
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    callback=assignments,
    metavar="NAME=A,B,C",
    help="Also run the instrument on these candidates. Repeat for each group.",
)
@click.option("--seed", default=0, show_default=True, help="Fixes every split and resample.")
@click.option("--details", is_flag=True, help="Print every check's table too.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
    help="How to print the result. JSON holds every table.",
)
def command(
    archive: "Archive",
    splits: int,
    resamples: int,
    ranking_sizes: tuple[int, ...],
    groups: dict[str, str],
    seed: int,
    details: bool,
    output_format: str,
) -> None:
    """Say whether an archive can rank proxies, and whether to correct for shared sampling error.

    \b
    Examples:
      proxyrank diagnose archive.nc
      proxyrank diagnose effects.csv --north-star profit --format json
      proxyrank diagnose archive.nc --details --ranking-size 20 --ranking-size 50
      proxyrank diagnose archive.nc --details --group declared=visits,clicks,orders
    """
    from proxyrank import diagnostics

    members = {name: [m.strip() for m in next(csv.reader([text]))] for name, text in groups.items()}
    diagnosis = diagnostics.diagnose(
        archive,
        seed,
        splits=splits,
        resamples=resamples,
        ranking_sizes=ranking_sizes,
        groups=members,
    )
    if output_format == "json":
        print_json(diagnostics.summary(diagnosis))
        return
    for key, heading in SECTIONS.items():
        if sentences := diagnosis.attrs[key]:
            lines = [
                textwrap.fill(s, 96, initial_indent="- ", subsequent_indent="  ") for s in sentences
            ]
            click.echo("\n".join([heading, *lines, ""]))
    if details or ranking_sizes or groups:
        for title, table in diagnostics.tables(diagnosis).items():
            click.echo(textwrap.fill(title, 96))
            print_frame(table, "table")
