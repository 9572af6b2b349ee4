"""`proxyrank power`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.printing import (
    format_option,
    note,
    print_findings,
)
from proxyrank.cli.saved_proxy import proxy_argument

if TYPE_CHECKING:
    from proxyrank.decisions import Proxy


@click.command()
@proxy_argument
@click.option("--effect", type=float, help="The north star's gain to detect, in its own units.")
@click.option("--units", type=float, help="A test's units, in two equal arms together.")
@click.option("--size", type=float, help="Or its size, as a multiple of the archive's median test.")
@click.option("--units-per-day", type=float, help="New units that enter a test each day.")
@click.option("--power", default=0.8, show_default=True, help="The chance of detecting the gain.")
@click.option("--alpha", default=0.05, show_default=True, help="The two-sided significance level.")
@click.option(
    "--median-units", type=float, help="The median test's units, if the archive lacked them."
)
@format_option
def command(proxy: "Proxy", output_format: str, **options: Any) -> None:
    """Size a test that is read by a proxy, and see what that saves.

    PROXY was saved by `proxyrank choose`. A test detects a gain when its composite is significantly
    above zero. Without --effect, this gives the smallest gain that a test can detect.

    \b
    Examples:
      proxyrank power proxy.json --effect 2 --units-per-day 500
      proxyrank power proxy.json --units 20000 --format json
    """
    from proxyrank.report import power_tables as tables

    found = proxy.power(**options)
    findings, exact = tables.findings(found), found.to_dataframe().reset_index()
    print_findings(findings, found.attrs, exact, tables.side_by_side(found), output_format)
    for sentence in found.attrs["notes"]:
        note(f"Note: {sentence}")
