"""`proxyrank predict`"""

import warnings
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.outputs import plot_option
from proxyrank.cli.parsing import Command
from proxyrank.cli.printing import format_option, note, print_frame, print_json
from proxyrank.cli.reading import archive_options
from proxyrank.cli.ship_rule import rule_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive
    from proxyrank.decisions import Proxy


def _proxy_argument(command: Command) -> Command:
    """Open the proxy first: it names the north star, which the new experiments may lack."""

    @wraps(command)
    def with_proxy(proxy: str, north_star: str | None, **options: Any) -> Any:
        from proxyrank.decisions import Proxy

        loaded = Proxy.load(proxy)
        return command(proxy=loaded, north_star=north_star or loaded.north_star, **options)

    return click.argument("proxy")(with_proxy)


@click.command()
@_proxy_argument
@partial(archive_options, need_north_star=False)
@rule_options("the proxy's", "the proxy's")
@click.option("--ignore-north-star", is_flag=True, help="Leave any north-star reading unused.")
@format_option
@plot_option
def command(
    proxy: "Proxy",
    archive: "Archive",
    ignore_north_star: bool,
    output_format: str,
    plot: str | None,
    **rule: Any,
) -> None:
    """Predict new tests' north-star effects, and say which to ship.

    PROXY was saved by `proxyrank choose`. ARCHIVE holds the new experiments, as a saved archive or
    a table of effects. It need not have the north star; an early reading of it is used if it does.
    Rows of customers go through `summarize --new` first.

    \b
    Examples:
      proxyrank predict proxy.json new.csv
      proxyrank predict proxy.json new.nc --cost 0.001 --probability 0.8 --format csv
    """
    from proxyrank.decisions import ProxyWarning
    from proxyrank.report import decision_tables as tables

    with warnings.catch_warnings(action="ignore", category=ProxyWarning):  # printed below
        predicted = proxy.predict(archive, use_north_star=not ignore_north_star, **rule)
    if plot:
        from proxyrank.report.plots import decisions as plots
        from proxyrank.report.plots.saving import save

        save(plots.predictions(predicted), plot)
    exact = predicted.to_dataframe().reset_index()
    if output_format == "json":
        print_json({**predicted.attrs, "experiments": exact.to_dict("records")})
    else:
        table = exact if output_format == "csv" else tables.predictions(predicted)
        print_frame(table, output_format, f"True effect on {proxy.north_star}")
    if proxy.established:
        note(predicted.attrs["rule"])
    for label, key in {"Note": "notes", "Warning": "warnings"}.items():
        for sentence in predicted.attrs[key]:
            note(f"{label}: {sentence}")
