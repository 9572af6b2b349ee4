"""`proxyrank export`"""

from typing import TYPE_CHECKING

import click

from proxyrank.cli.printing import formats_option, note, print_json, print_line
from proxyrank.cli.saved_proxy import proxy_argument

if TYPE_CHECKING:
    from proxyrank.decisions import Proxy


@click.command()
@proxy_argument
@click.option("--sql", is_flag=True, help="Write a query over unit-level rows.")
@click.option("--table", default="units", show_default=True, help="The table of those rows.")
@click.option(
    "--dialect",
    default="duckdb",
    show_default=True,
    help="Or spark, databricks, bigquery, snowflake, postgres, redshift, trino or athena.",
)
@formats_option("table", "json")
def command(proxy: "Proxy", sql: bool, table: str, dialect: str, output_format: str) -> None:
    """Write a proxy's composite as a warehouse query.

    The query gives a row for each treatment: experiment, arm and composite. It makes ratios, caps
    and adjustments as PROXY's archive did, and runs no integrity checks.

    \b
    Examples:
      proxyrank export proxy.json --sql --table units
      proxyrank export proxy.json --sql --table analytics.units --dialect bigquery
    """
    from proxyrank.decisions import to_sql
    from proxyrank.decisions.proxy_summary import rule_lines

    if not sql:
        raise click.UsageError("Say what to export: add --sql.")
    query, threshold = to_sql(proxy, table, dialect), proxy.threshold()
    if output_format == "json":
        described = {"weights": proxy.formula.to_dict(), "threshold": threshold.value}
        described |= {"guardrails": proxy.guardrails, "never": list(map(str, proxy.failures))}
        print_json({"sql": query, "dialect": dialect, **described})
    else:
        print_line(query)
    note("\n".join(rule_lines(proxy)))
