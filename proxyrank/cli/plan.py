"""`proxyrank plan`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.outputs import plot_option
from proxyrank.cli.parsing import numbers, repeated, seed_option
from proxyrank.cli.printing import (
    format_option,
    note,
    print_findings,
)
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@archive_options
@repeated("--more", "more", "N,N", numbers(click.IntRange(0)), "Numbers of further experiments.")
@click.option("--larger", default=2.0, show_default=True, help="A larger test's multiple of units.")
@click.option(
    "--quieter",
    default=0.5,
    show_default=True,
    help="The share of the north star's sampling variance that CUPED or a cap would leave.",
)
@click.option("--target", default=0.8, show_default=True, help="The chance that is enough.")
@click.option(
    "--no-link",
    default=0.1,
    show_default=True,
    help="The prior chance that no candidate is linked to the north star.",
)
@click.option(
    "--posterior",
    type=click.Path(exists=True, dir_okay=False),
    help="Use this fit, from `rank --out`.",
)
@seed_option
@format_option
@plot_option
def command(
    archive: "Archive",
    more: list[int],
    posterior: str | None,
    output_format: str,
    plot: str | None,
    **options: Any,
) -> None:
    """Say what would settle a ranking: more tests, larger ones, or less noise.

    For each of the three, this gives the chance that ARCHIVE could then rank its candidates, and
    the expected loss in true-effect correlation from taking the leader.

    \b
    Examples:
      proxyrank plan archive.nc --plot plan.png
      proxyrank plan effects.csv --north-star profit --more 50,100 --quieter 0.7 --format json
    """
    from proxyrank import models, planning
    from proxyrank.report import plan_tables as tables

    fitted = models.load_posterior(posterior) if posterior else None
    plan = planning.plan(archive, more or None, posterior=fitted, **options)
    findings, exact = tables.findings(plan), tables.forecasts(plan)
    if plot:
        from proxyrank.report.plots.planning import levers
        from proxyrank.report.plots.saving import save

        save(levers(plan), plot)
    by_lever = tables.by_lever(plan).reset_index().to_dict("records")
    facts = {"can_rank": plan["can_rank"].item(), **plan.attrs, "levers": by_lever}
    title = "The chance of a ranking (and the expected loss in ρ)"
    print_findings(findings, facts, exact, tables.side_by_side(plan), output_format, title)
    for sentence in plan.attrs["notes"]:
        note(f"Note: {sentence}")
