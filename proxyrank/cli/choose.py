"""`proxyrank choose`"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.outputs import OutputFile, plot_option
from proxyrank.cli.parsing import names, repeated, seed_option
from proxyrank.cli.printing import format_option, note, print_frame, print_json, print_paragraph
from proxyrank.cli.reading import archive_options
from proxyrank.cli.ship_rule import rule_options
from proxyrank.errors import listing

if TYPE_CHECKING:
    import xarray as xr

    from proxyrank.archive import Archive
    from proxyrank.decisions import Proxy, Threshold


@click.command()
@archive_options
@repeated("--candidates", "candidates", "A,B", names, "Use only these.")
@click.option(
    "--size",
    default=1.0,
    show_default=True,
    help="The units in a new test, as a multiple of those in the archive's median test.",
)
@click.option("--nonnegative", is_flag=True, help="Give no metric a negative weight.")
@rule_options("0", "the expected effect must")
@click.option("--incumbent", metavar="CANDIDATE", help="The proxy in use today, for the backtest.")
@click.option("--backtest/--no-backtest", default=True, help="Replay the archive under each rule.")
@click.option("--composites", is_flag=True, help="Also rank every equal-weight composite.")
@click.option("--largest", default=6, show_default=True, help="The most metrics in one of those.")
@seed_option
@format_option
@plot_option
@click.option("--out", type=OutputFile(".json", kind="proxy"), help="Save it, with its rule.")
def command(
    archive: "Archive",
    candidates: list[str],
    size: float,
    nonnegative: bool,
    incumbent: str | None,
    backtest: bool,
    composites: bool,
    largest: int,
    seed: int,
    output_format: str,
    plot: str | None,
    out: str | None,
    **rule: Any,
) -> None:
    """Choose a proxy, set its ship threshold, and backtest it.

    The proxy is a weighted composite if ARCHIVE knows the covariances between candidates, and the
    best single candidate if not. CSV holds the weights, or with --composites their ranking; JSON
    holds everything.

    \b
    Examples:
      proxyrank choose archive.nc --out proxy.json
      proxyrank choose archive.nc --nonnegative --size 0.5 --cost 0.001 --incumbent orders
      proxyrank choose archive.nc --composites --largest 3 --format csv
    """
    from proxyrank import decisions

    warnings.simplefilter("ignore", decisions.ProxyWarning)  # the headline says it
    rule["cost"] = rule["cost"] or 0.0
    shared: dict[str, Any] = {"candidates": candidates or None, "seed": seed}
    proxy = decisions.choose(archive, size=size, nonnegative=nonnegative, **shared, **rule)
    threshold = proxy.threshold()
    results = {}
    if composites:
        results["composites"] = decisions.rank_composites(
            archive, candidates or None, largest=largest, seed=seed
        )
    if proxy.established and output_format != "csv":
        steps = {"weights": partial(decisions.compare_weights, size=size)}
        if backtest:
            options = {"incumbent": incumbent, "nonnegative": nonnegative, **rule}
            steps["backtest"] = partial(decisions.backtest, **options)
        results |= _those_that_run(steps, archive, shared)
    if plot:
        from proxyrank.report.plots import decisions as plots
        from proxyrank.report.plots.saving import save

        save(plots.ship_threshold(proxy, **rule), plot)
    if out:
        proxy.save(out)
        note(f"Saved the proxy to {out}" + ("." if proxy.established else ", as not established."))
    printer = {"table": _print_tables, "csv": _print_csv, "json": _print_json}[output_format]
    printer(proxy, threshold, results)
    if proxy.established and (turned := sorted({*proxy.lower_is_better} & {*proxy.metrics})):
        note(f"Note: the weights apply after changing the sign of effects on {listing(turned)}.")


def _those_that_run(
    steps: dict[str, Any], archive: "Archive", options: dict[str, Any]
) -> dict[str, "xr.Dataset"]:
    from proxyrank.diagnostics.needs import CannotRun

    results = {}
    for name, step in steps.items():
        try:
            results[name] = step(archive, **options)
        except CannotRun as error:
            note(f"Not run ({name}): {error}")
    return results


def _print_tables(proxy: "Proxy", threshold: "Threshold", results: dict[str, "xr.Dataset"]) -> None:
    from proxyrank.report import decision_tables as tables

    print_paragraph([*tables.headline(proxy), *[threshold.reason] * proxy.established])
    shown: dict[str, list[Callable[..., Any]]] = {
        "weights": [tables.weights, tables.qualities],
        "backtest": [tables.returns, tables.backtest_findings],
        "composites": [*[tables.front] * proxy.can_rank, tables.front_findings],
    }
    for name, parts in shown.items():
        for part in parts if name in results else []:
            content = part(results[name])
            if isinstance(content, list):
                for sentence in content:
                    print_paragraph([sentence])
            else:
                print_frame(content, "table")


def _print_csv(proxy: "Proxy", threshold: "Threshold", results: dict[str, "xr.Dataset"]) -> None:
    from proxyrank.report import decision_tables as tables

    if "composites" in results:
        table = results["composites"].to_dataframe().sort_values("rank", kind="stable")
    else:
        table = proxy.weights.to_frame().assign(established=proxy.established)
    print_frame(table.reset_index(), "csv")
    note(" ".join([*tables.headline(proxy), *[threshold.reason] * proxy.established]))


def _print_json(proxy: "Proxy", threshold: "Threshold", results: dict[str, "xr.Dataset"]) -> None:
    from proxyrank.report import decision_tables as tables

    document = {
        "north_star": proxy.north_star,
        "can_rank": proxy.can_rank,
        "established": proxy.established,
        "summary": " ".join(tables.headline(proxy)),
        "weights": None,
        "quality": None,
        "threshold": threshold._asdict(),
    }
    if proxy.established:
        quality = dict(zip(("mean", "lower", "upper"), proxy.quality, strict=True))
        document |= {"weights": proxy.weights.to_dict(), "quality": quality}
    for name, result in results.items():
        rows = result.to_dataframe().reset_index().to_dict("records")
        document["weightings" if name == "weights" else name] = {**result.attrs, "rows": rows}
    print_json(document)
