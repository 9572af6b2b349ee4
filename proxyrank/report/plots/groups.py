"""A ranking by area or period as a picture."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from proxyrank.report.group_tables import leading
from proxyrank.report.marks import marking
from proxyrank.report.plots.style import BLUE, GREY, VERMILION, figure, labels, short, styled

COLUMNS = 4


@styled
def forests(ranking: xr.Dataset, most: int = 15) -> Figure:
    """A panel for each group of `rank(by=)`: each ρ and its interval, beside the other groups'."""
    by, names = ranking.attrs["by"], leading(ranking, most)
    count, row = ranking.sizes[by], np.arange(len(names))
    columns, rows = min(count, COLUMNS), -(-count // COLUMNS)
    picture = figure(max(7, 1.6 + 2.1 * columns), 1 + rows * (0.8 + 0.22 * len(names)))
    panels = picture.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for index, title in enumerate(labels(ranking[by].values, 24)):
        axes, shown = panels[index], ranking.isel({by: index}).sel(candidate=names)
        colours = np.where(shown["differs"], VERMILION, BLUE)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.plot(shown["others"], row, "|", color=GREY, markersize=11, markeredgewidth=1.5)
        axes.hlines(row, shown["lower"], shown["upper"], colours, linewidth=2.5, alpha=0.45)
        for odd, marker, colour in ((False, "o", BLUE), (True, "D", VERMILION)):
            axes.plot(shown["score"].where(shown["differs"] == odd), row, marker, color=colour)
        size = f"{int(ranking['experiments'][index].max())} experiments"
        remark = "" if shown["can_rank"] else ", no ranking"
        axes.set_title(f"{title}\n{size}{remark}", fontsize=9)
        axes.set(xlim=(-1.05, 1.05), xticks=[-1, 0, 1], ylim=(len(names) - 0.5, -0.5))
        axes.grid(axis="y")
    for axes in panels[count:]:
        axes.remove()
    with marking(ranking.attrs["lower_is_better"]):
        panels[0].set_yticks(row, labels(names), fontsize=9)
        title = f"True-effect correlation with {short(ranking.attrs['north_star'])}, by {short(by)}"
    picture.suptitle(title)
    keys = {
        "ρ, 90% interval": Line2D([], [], color=BLUE, marker="o"),
        "differs from most other groups": Line2D([], [], color=VERMILION, marker="D"),
        "median of the others": Line2D([], [], color=GREY, marker="|", ms=11, mew=1.5, ls=""),
    }
    picture.legend(keys.values(), keys, loc="outside lower center", ncols=3)
    return picture
