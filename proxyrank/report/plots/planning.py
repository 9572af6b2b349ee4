"""What more experiments, or more days, would bring."""

import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from proxyrank.planning import LEVERS
from proxyrank.report.plan_tables import lever_names
from proxyrank.report.plots.style import COLOURS, GREY, INK, MARKERS, figure, styled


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
