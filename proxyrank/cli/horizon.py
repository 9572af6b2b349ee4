"""`proxyrank horizon`"""

import math
import warnings
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit
from proxyrank.cli.outputs import OutputFile, plot_option
from proxyrank.cli.parsing import numbers, repeated, seed_option, together
from proxyrank.cli.printing import (
    format_option,
    mark_lower_is_better,
    note,
    print_findings,
)
from proxyrank.cli.reading import READING, note_exclusions
from proxyrank.errors import InputError

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@click.argument("table", nargs=-1, required=True)
@together(*(option for name, option in READING.items() if name not in ("snapshot", "replace")))
@repeated("--days", "days", "N,N", numbers(click.FloatRange(0)), "The days to try.")
@click.option(
    "--adequate",
    default=0.9,
    show_default=True,
    help="The share of the final reading's quality that is enough.",
)
@seed_option
@format_option
@plot_option
@click.option("--day", type=float, help="The day to save; by default the earliest adequate one.")
@click.option("--out", type=OutputFile(".json", kind="proxy"), help="Save that day's proxy.")
@click.option(
    "--save-archive",
    type=OutputFile(".nc", kind="archive"),
    help="Save that day's archive, for `choose`, `plan` or `check`.",
)
def command(
    table: tuple[str, ...],
    days: list[float],
    adequate: float,
    seed: int,
    output_format: str,
    plot: str | None,
    day: float | None,
    out: str | None,
    save_archive: str | None,
    **reading: Any,
) -> None:
    """Find the earliest day whose reading foretells the final one.

    TABLE has cumulative readings, a row for each test and day. Its column `snapshot` holds days
    since the start, or dates. A test's last reading is its final one.

    \b
    Examples:
      proxyrank horizon daily.csv --north-star revenue --days 3,7,14 --plot days.png
      proxyrank horizon daily.csv --north-star revenue --day 7 --out proxy.json
      proxyrank predict proxy.json running.csv --snapshot 7
    """
    from proxyrank import planning
    from proxyrank.report import horizon_tables as tables

    source, saving = table[0] if len(table) == 1 else table, out or save_archive
    if day is not None and not saving:
        raise InputError("--day says which day to save. Add --out, or try days with --days.")
    tried = days if day is None else [*days, day]
    found = planning.horizon(source, days=tried or None, adequate=adequate, seed=seed, **reading)
    facts, findings = found.attrs, tables.findings(found)
    mark_lower_is_better(facts["lower_is_better"])
    if plot:
        from proxyrank.report.plots.planning import horizon
        from proxyrank.report.plots.saving import save

        save(horizon(found), plot)
    exact = found.to_dataframe().reset_index()
    print_findings(findings, facts, exact, tables.by_day(found), output_format)
    if found["comparisons"].min() < facts["comparisons"]:
        note(
            f"Note: Of the {facts['comparisons']} comparisons, each day leaves out those that had "
            "ended by then, or had no usable reading yet."
        )
    if not saving:
        return

    day = facts["earliest"] if day is None else day
    if math.isnan(day):
        raise InputError("no day is adequate, so nothing was saved. Name one with --day.")
    archive = planning.early_archive(source, day=day, **reading)
    note_exclusions(archive)
    if save_archive:
        archive.save(save_archive)
        note(f"Saved the archive of day {day:g} to {save_archive}.")
    if out:
        if reason := found["reason"].sel(day=day).item():
            raise InputError(f"day {day:g} gives no proxy: {reason}. Try a later day.")
        _save_proxy(archive, seed, out)
        snapshot = "last" if facts["by_calendar"] else f"{day:g}"
        note(
            f"Saved the proxy to {out}. For tests that have reached day {day:g}, run `proxyrank "
            f"predict {out} TABLE --snapshot {snapshot}`, with the same options for reading."
        )


def _save_proxy(archive: "Archive", seed: int, path: str) -> None:
    from proxyrank import decisions

    posterior = fit(archive, seed=seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        decisions.choose(archive, seed=seed, posterior=posterior).save(path)
    for warning in caught:
        note(f"Warning: {warning.message}")
