"""Variance components against their floors."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from proxyrank.report.plots.style import BLUE, GREY, INK, figure, styled


@styled
def components_against_floors(result: xr.Dataset) -> Figure:
    """Each component of a `decompose` result, over the range that its grid cannot resolve."""
    estimate, floor, at_most, resolved = (
        result[name].values for name in ("estimate", "floor", "at_most", "resolved")
    )
    row = np.arange(len(estimate))
    picture = figure(7, 3.2)
    axes = picture.subplots()
    finite = np.where(np.isfinite(floor), floor, np.nan)
    axes.barh(row, finite, 0.6, color=GREY, alpha=0.3, label="below the floor")
    axes.vlines(finite, row - 0.3, row + 0.3, color=INK, linewidth=1)
    if (at_most > estimate).any():
        axes.hlines(row, estimate, at_most, color=BLUE, label="range that counts allow")
    for kept, fill, label in ((resolved, BLUE, "resolved"), (~resolved, "white", "unresolved")):
        axes.plot(estimate[kept], row[kept], "o", color=BLUE, mfc=fill, ms=8, label=label)
    for blind in row[np.isnan(finite)]:
        axes.annotate(
            "no repeats: cannot be tested" if np.isnan(floor[blind]) else "no floor is high enough",
            (0.99, blind - 0.2),
            xycoords=axes.get_yaxis_transform(),
            ha="right",
            style="italic",
        )
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set_yticks(row, result["component"].values)
    axes.set(xlabel="variance", ylim=(len(row) - 0.5, -0.5))
    axes.ticklabel_format(axis="x", scilimits=(-3, 4), useMathText=True)
    picture.legend(loc="outside upper center", ncols=4)
    return picture
