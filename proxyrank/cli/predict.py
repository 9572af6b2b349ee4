"""`proxyrank predict`"""

import warnings
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.outputs import plot_option
from proxyrank.cli.printing import format_option, note, print_frame, print_json
from proxyrank.cli.saved_proxy import proxy_and_archive
from proxyrank.cli.ship_rule import rule_options
from proxyrank.report.marks import mark

if TYPE_CHECKING:
    from proxyrank.archive import Archive
    from proxyrank.decisions import Proxy


@click.command()
@proxy_and_archive
@rule_options("the proxy's", "the proxy's")
@click.option(
    "--use-north-star/--ignore-north-star",
    help="Use an early reading of the north star, if it is unbiased. Revenue to date is not.",
)
@format_option
@plot_option
def command(
    proxy: "Proxy",
    archive: "Archive",
    use_north_star: bool,
    output_format: str,
    plot: str | None,
    **rule: Any,
) -> None:
    """Predict new tests' north-star effects, and say which to ship.

    PROXY was saved by `proxyrank choose`. ARCHIVE holds the new experiments, as a saved archive or
    a table of effects. It need not have the north star. Rows of customers go through
    `summarize --like PROXY` first.

    \b
    Examples:
      proxyrank predict proxy.json new.csv
      proxyrank predict proxy.json new.nc --cost 0.001 --probability 0.8 --format csv
      proxyrank predict proxy.json new.nc --guardrail complaints=0.05
    """
    from proxyrank.decisions import ProxyWarning
    from proxyrank.report import decision_tables as tables

    with warnings.catch_warnings(action="ignore", category=ProxyWarning):  # printed below
        predicted = proxy.predict(archive, use_north_star=use_north_star, **rule)
    if plot:
        from proxyrank.report.plots import decisions as plots
        from proxyrank.report.plots.saving import save

        save(plots.predictions(predicted), plot)
    exact = predicted.to_dataframe().reset_index()
    if output_format == "json":
        print_json({**predicted.attrs, "experiments": exact.to_dict("records")})
    else:
        star = proxy.north_star
        table = exact if output_format == "csv" else tables.predictions(predicted)
        print_frame(table, output_format, f"True effect on {star}{mark(star)}")
    if proxy.established:
        note(predicted.attrs["rule"])
    for label, key in {"Note": "notes", "Warning": "warnings"}.items():
        for sentence in predicted.attrs[key]:
            note(f"{label}: {sentence}")
