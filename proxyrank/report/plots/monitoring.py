"""A proxy's record since it was chosen."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from proxyrank.decisions.drift import LARGEST_SCORE
from proxyrank.decisions.guardrails import BOUND_Z
from proxyrank.report.marks import marking
from proxyrank.report.plots.style import BLUE, GREY, INK, VERMILION, figure, short, styled

RUNNING = 12
EVIDENCE_SHOWN = (1e-2, 1e4)


@styled
def track_record(checked: xr.Dataset) -> Figure:
    """From `Proxy.check`: promised against delivered return, the residuals, and the evidence."""
    facts = checked.attrs
    table = checked.drop_dims("metric").to_dataframe().dropna(subset="delivered")
    dated = "date" in table and table["date"].notna().all()
    table.index = table["date"] if dated else np.arange(1, len(table) + 1)
    picture = figure(7, 6.6)
    gains, residuals, evidence = picture.subplots(3, sharex=True, height_ratios=(4, 3, 3))
    with marking(facts["lower_is_better"]):
        cause = f"; suspect: {short(facts['suspect'])}" if facts["suspect"] else ""
        cause += f" {short(facts['area'], 50)}" if facts["area"] else ""
        picture.suptitle(f"Status: {facts['status']}{cause}", fontweight="bold")
        gains.set_ylabel(f"launches' total gain in\n{short(facts['north_star'], 22)}")
    sign = -1 if facts["north_star"] in facts["lower_is_better"] else 1
    for name, colour in {"promised": GREY, "delivered": BLUE}.items():
        total = (sign * table[name] * table["ships"]).cumsum()
        gains.step(table.index, total, where="post", color=colour, lw=2, label=name)
    gains.axhline(0, color=INK, lw=0.6)
    gains.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    _residuals(residuals, table)

    shown = table["evidence"].clip(*EVIDENCE_SHOWN)
    evidence.step(table.index, shown, where="post", color=BLUE, clip_on=False, label="evidence")
    evidence.step(table.index, table["alarm"], "--", where="post", color=VERMILION, label="alarm")
    evidence.set(ylim=EVIDENCE_SHOWN, yscale="log", ylabel="Bayes factor\nfor a break")
    evidence.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    if table.empty:
        gains.text(0.5, 0.7, "no north star has matured", ha="center", transform=gains.transAxes)
    elif dated:
        evidence.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    evidence.set_xlabel("date of the test" if dated else "matured comparisons, in order")
    picture.align_ylabels()
    return picture


def _residuals(axes: Axes, table: pd.DataFrame) -> None:
    residual, inside = table["residual"], table["covered"] == 1
    axes.axhspan(-BOUND_Z, BOUND_Z, color=GREY, alpha=0.15, lw=0, label="90% interval")
    axes.plot(residual[inside], "o", color=BLUE, ms=3)
    axes.plot(residual[~inside], "x", color=VERMILION, ms=5, label="outside it")
    axes.plot(
        residual.rolling(RUNNING).mean(), color=INK, lw=1.2, label=f"mean of the last {RUNNING}"
    )
    axes.axhline(0, color=INK, lw=0.6)
    reach = 1.1 * LARGEST_SCORE
    axes.set(ylim=(-reach, reach), ylabel="measured less expected,\nas a normal score")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
