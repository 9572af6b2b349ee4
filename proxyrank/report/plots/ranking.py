"""A ranking as pictures. With many candidates, each shows the `most` that lead."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from proxyrank import ranking as ranks
from proxyrank.ranking import rank
from proxyrank.report.marks import marking
from proxyrank.report.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    figure,
    labels,
    short,
    styled,
)
from proxyrank.report.tables import leading
from proxyrank.report.wording import percent

# With up to this many places, each probability is written in its cell.
MOST_WRITTEN = 8


@styled
def rank_probabilities(posterior: xr.DataTree, most: int = 30) -> Figure:
    """The probability that each candidate takes each place."""
    ranking = rank(posterior)
    names = leading(ranking, most)
    rho = posterior["posterior"].to_dataset()["rho"]
    chances = ranks.rank_probabilities(rho).sel(candidate=names)
    places = chances.sizes["rank"]

    picture, axes = _rows(ranking, names)
    extent = (0.5, places + 0.5, len(names) - 0.5, -0.5)
    norm = PowerNorm(0.5, 0, float(chances.max()))
    cells = axes.imshow(chances, "Blues", norm, aspect="auto", extent=extent, interpolation="none")
    if places <= MOST_WRITTEN:
        for (row, place), chance in np.ndenumerate(chances):
            colour = "white" if norm(chance) > 0.6 else INK
            axes.text(place + 1, row, percent(chance), color=colour, ha="center", va="center")
    steps = MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]).tick_values(1, places)
    axes.set(xlabel="rank (1 is best)", xticks=[1, *(step for step in steps if 1 < step <= places)])
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10])
    picture.colorbar(cells, label="probability", format=PercentFormatter(1), ticks=ticks, aspect=30)
    return picture


@styled
def forest(ranking: xr.Dataset, beside: xr.DataArray | None = None, most: int = 30) -> Figure:
    """Each ρ with its 90% interval, and any scores (estimator, candidate) on the same scale."""
    names = leading(ranking, most)
    shown, row = ranking.sel(candidate=names), np.arange(len(names))

    picture, axes = _rows(ranking, names)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(row, shown["lower"], shown["upper"], color=BLUE, linewidth=2.5, alpha=0.45)
    axes.plot(shown["score"], row, "o", color=BLUE, zorder=3, label="posterior, 90% interval")
    others = [] if beside is None else beside.sel(candidate=names).transpose("estimator", ...)
    for scores, colour, marker in zip(others, COLOURS[1:], MARKERS[1:], strict=False):
        missing = int(scores.isnull().sum())
        label = scores["estimator"].item() + (f" ({missing} undefined)" if missing else "")
        axes.plot(scores, row, marker, color=colour, fillstyle="none", ms=5, label=label)
    with marking(ranking.attrs.get("lower_is_better", [])):
        axes.set_xlabel(f"true-effect correlation ρ with\n{short(ranking.attrs['north_star'])}")
    axes.grid(axis="y")
    picture.legend(loc="outside lower center", ncols=2 if len(others) > 2 else 3)
    return picture


def _rows(ranking: xr.Dataset, names: list[str]) -> tuple[Figure, Axes]:
    picture = figure(7, 2 + 0.2 * len(names))
    axes = picture.subplots()
    with marking(ranking.attrs.get("lower_is_better", [])):
        axes.set_yticks(range(len(names)), labels(names), fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)
    count = int(ranking["score"].count())
    remarks = {
        "this archive cannot rank its candidates": not ranking["can_rank"],
        f"the first {len(names)} of {count} candidates": len(names) < count,
    }
    axes.set_title("; ".join(text for text, holds in remarks.items() if holds).capitalize())
    return picture, axes
