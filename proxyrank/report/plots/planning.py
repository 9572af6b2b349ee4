"""What more experiments, or more days, would bring."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from proxyrank.planning import LEVERS
from proxyrank.report.marks import marking
from proxyrank.report.plan_tables import lever_names
from proxyrank.report.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    VERMILION,
    figure,
    short,
    styled,
)


@styled
def levers(plan: xr.Dataset) -> Figure:
    """From `plan`: the chance of a ranking and the expected loss, against further experiments."""
    plan, facts = plan.sortby("more"), plan.attrs
    picture, more = figure(8, 3.8), plan["more"].values
    chance, loss = picture.subplots(1, 2, sharex=True)
    for (lever, name), colour, marker in zip(
        lever_names(plan).items(), COLOURS, MARKERS, strict=False
    ):
        look = {"color": colour, "marker": marker, "ms": 4, "clip_on": False}
        chance.plot(more, plan["p_can_rank" + LEVERS[lever]], label=name, **look)
        loss.plot(more, plan["expected_loss" + LEVERS[lever]], **look)
    chance.axhline(facts["target"], color=INK, ls="--", lw=0.8, label="target")
    chance.axhspan(1 - facts["p_no_link"], 1, color=GREY, alpha=0.2, lw=0, label="no link")
    chance.set(ylim=(0, 1), ylabel="chance that the archive can rank")
    chance.yaxis.set_major_formatter(PercentFormatter(1))
    loss.set(ylim=(0, None), ylabel="expected loss in ρ from the leader")
    chance.set_xscale("symlog", linthresh=min(more[more > 0], default=1), linscale=0.4)
    chance.set_xlim(left=more[0] * 0.9)
    ticks = more[:: -(-len(more) // 9)]
    chance.set_xticks(ticks, [f"{size:,}" for size in ticks])
    for axes in (chance, loss):
        axes.minorticks_off()
        axes.tick_params("x", labelsize="small")
        axes.grid(axis="y")
        axes.set_xlabel(f"experiments beyond the present {facts['experiments']:,}")
    picture.legend(loc="outside upper center", ncols=5, fontsize="small")
    return picture


@styled
def horizon(found: xr.Dataset) -> Figure:
    """From `horizon`: the quality of each day's reading, beside that of the final one."""
    facts, table, picture = found.attrs, found.to_dataframe(), figure(7, 4.2)
    axes, day, linked = picture.subplots(), table.index, table["linked"]
    axes.fill_between(day, table["lower"], table["upper"], color=BLUE, alpha=0.15, lw=0)
    axes.vlines(day, table["lower"], table["upper"], color=BLUE, lw=0.8)
    axes.plot(table["quality"], "o-", color=BLUE, label="that day's reading, with 90% interval")
    if table["quality"][~linked].notna().any():
        axes.plot(table["quality"][~linked], "o", color=BLUE, mfc="white", label="link unresolved")
    axes.plot(table["final_quality"], "_-", color=INK, lw=1, label="final reading, same tests")
    enough = facts["adequate_share"] * table["final_quality"]
    axes.plot(enough, "_--", color=VERMILION, lw=1, label="adequate")
    if np.isfinite(facts["earliest"]):
        axes.axvline(facts["earliest"], color=GREY, lw=0.8, ls=":")
    if table["quality"].isna().all():
        axes.text(0.5, 0.5, table["reason"].iloc[0], ha="center", transform=axes.transAxes)
    with marking(facts["lower_is_better"]):
        name = short(facts["north_star"])
    earliest = "none" if np.isnan(facts["earliest"]) else f"{facts['earliest']:g}"
    axes.set(
        title=f"Earliest adequate day for '{name}': {earliest}",
        xlim=(0, 1.05 * max(day.max(), 1e-9)),
        ylim=(np.fmin(table["lower"].min(), 0), 1.02),
        xlabel=f"days since the start (the median test ran {facts['median_length']:g})",
        ylabel="correlation with the final true effect",
    )
    axes.grid(axis="y")
    picture.legend(loc="outside lower center", ncols=2, fontsize="small")
    return picture
