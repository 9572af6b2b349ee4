"""`proxyrank choose`"""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit
from proxyrank.cli.outputs import OutputFile, plot_option
from proxyrank.cli.parsing import names, repeated, seed_option
from proxyrank.cli.printing import format_option, note
from proxyrank.cli.reading import archive_options
from proxyrank.cli.ship_rule import rule_options

if TYPE_CHECKING:
    import xarray as xr

    from proxyrank.archive import Archive


@click.command()
@archive_options
@repeated("--candidates", "candidates", "A,B", names, "Use only these.")
@click.option(
    "--size",
    default=1.0,
    show_default=True,
    help="The units in a new test, as a multiple of those in the archive's median test.",
)
@click.option("--nonnegative", is_flag=True, help="Weigh no metric against its direction.")
@click.option("--max-metrics", type=click.IntRange(1), help="Use at most this many metrics.")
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
    incumbent: str | None,
    backtest: bool,
    composites: bool,
    largest: int,
    seed: int,
    output_format: str,
    plot: str | None,
    out: str | None,
    **options: Any,
) -> None:
    """Choose a proxy, set its ship threshold, and backtest it.

    The proxy is a weighted composite if ARCHIVE knows the covariances between candidates, and the
    best single candidate if not. Its weights apply to the metrics as measured. CSV holds them,
    or with --composites their ranking; JSON holds everything.

    \b
    Examples:
      proxyrank choose archive.nc --out proxy.json
      proxyrank choose archive.nc --nonnegative --size 0.5 --cost 0.001 --incumbent orders
      proxyrank choose archive.nc --max-metrics 3 --guardrail complaints=0.05
      proxyrank choose archive.nc --composites --largest 3 --format csv
    """
    from proxyrank import decisions, models
    from proxyrank.cli.proxy_output import PRINTERS
    from proxyrank.io.groups import periods

    options |= {"cost": options["cost"] or 0.0, "candidates": options["candidates"] or None}
    posterior = fit(archive, seed=seed)
    with warnings.catch_warnings(action="ignore", category=decisions.ProxyWarning):  # printed
        proxy = decisions.choose(archive, seed=seed, posterior=posterior, **options)
    results = {}
    if composites:
        results["composites"] = decisions.rank_composites(
            archive, proxy.candidates, largest=largest, seed=seed, posterior=posterior
        )
    steps = {}
    if archive.level == "full" and output_format != "csv":
        alike: dict[str, Any] = {"candidates": proxy.metrics, "size": proxy.size}
        alike |= {"quick": True} if proxy.failures else {"posterior": posterior}
        held = archive.take(~proxy.fails_in(archive))
        steps["weightings"] = partial(decisions.compare_weights, held, **alike)
    if backtest:
        steps["backtest"] = partial(
            decisions.backtest, archive, incumbent=incumbent, **proxy.options
        )
        if any(periods(archive)):
            steps["forward_backtest"] = partial(steps["backtest"], forward=True)
    if proxy.established:
        results |= _those_that_run(steps, seed)
    if plot:
        from proxyrank.report.plots import decisions as plots
        from proxyrank.report.plots.saving import save

        save(plots.ship_threshold(proxy), plot)
    if out:
        proxy.save(out)
        note(f"Saved the proxy to {out}" + ("." if proxy.established else ", as not established."))
    PRINTERS[output_format](proxy, results)
    for problem in models.settings_of(posterior)["convergence"]["problems"] + _redefined(archive):
        note(f"Warning: {problem}")


def _redefined(archive: "Archive") -> list[str]:
    from proxyrank import diagnostics
    from proxyrank.diagnostics.findings import definition_alerts

    try:
        return definition_alerts(diagnostics.definition_changes(archive))
    except diagnostics.CannotRun:  # there are no dates
        return []


def _those_that_run(steps: dict[str, Any], seed: int) -> dict[str, "xr.Dataset"]:
    from proxyrank.diagnostics.needs import CannotRun

    results = {}
    for name, step in steps.items():
        try:
            results[name] = step(seed=seed)
        except CannotRun as error:
            note(f"Not run ({name.replace('_', ' ')}): {error}")
    return results
