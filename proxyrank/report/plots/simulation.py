"""A simulation study as pictures. Select one world first, as in `study.sel(reliability=0.1)`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from proxyrank import sim
from proxyrank.errors import InputError, listing
from proxyrank.ranking import BASELINE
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

MAPS_PER_ROW = 3
BEHIND_TO_AHEAD = LinearSegmentedColormap.from_list("gap", ["#E8975A", "white", "#5AA5D0"])


@styled
def accuracy_by_size(study: xr.Dataset, size: int | None = None) -> Figure:
    """Pair accuracy against archive size, and at one `size` beside its ceiling at K = ∞."""
    accuracy = _only(study["pair_accuracy"], "size", "estimator", "replicate")
    size = int(study["size"].max()) if size is None else size
    mean, sizes = accuracy.mean("replicate"), study["size"].values
    picture = figure(11, 4.8)
    curves, ceilings = picture.subplots(1, 2, width_ratios=[3, 2])
    for name, look in _looks(study).items():
        curves.plot(sizes, mean.sel(estimator=name), **look)
    if BASELINE in study["estimator"]:
        low, high = accuracy.sel(estimator=BASELINE).quantile([0.05, 0.95], "replicate")
        label = f"{BASELINE}, 5% to 95%"
        curves.fill_between(sizes, low, high, color=INK, alpha=0.1, lw=0, label=label)
    curves.set(xscale="log", xlabel="experiments", ylabel="pair accuracy (simulated)")
    curves.set_xticks(sizes, sizes)
    curves.minorticks_off()
    picture.legend(loc="outside lower center", ncols=6, fontsize=9)
    labels = (f"{size} experiments", "ceiling, where known")
    _dumbbells(ceilings, mean.sel(size=size), study["ceiling"], labels)
    return picture


@styled
def ablation(study: xr.Dataset) -> Figure:
    """Pair accuracy at one size, with the sampling-error covariance as measured and set to zero."""
    found = _only(sim.ablation(study), "estimator")
    picture = figure(7, 1.6 + 0.3 * found.sizes["estimator"])
    labels = ("sampling-error covariance as measured", "set to zero")
    _dumbbells(picture.subplots(), found["measured"], found["zero"], labels)
    return picture


@styled
def displacement(study: xr.Dataset) -> Figure:
    """Where in the true order each estimator's errors fall, at one size."""
    mean = _only(study["displacement"].mean("replicate"), "estimator", "decile")
    picture = figure(8, 4.2)
    axes = picture.subplots()
    for name, look in _looks(study).items():
        row = mean.sel(estimator=name).dropna("decile")
        axes.plot(row["decile"], row, **look)
    axes.set(xticks=mean["decile"], xlabel="tenth of the true order, best first", ylim=(0, None))
    axes.set_ylabel("rank displacement, as a share of the list (simulated)")
    picture.legend(loc="outside right center", fontsize=9)
    return picture


@styled
def crossover_map(
    study: xr.Dataset, world: sim.World | None = None, estimators: Sequence[str] | None = None
) -> Figure:
    """Each estimator's gap to the baseline by reliability and size, with the `world` marked."""
    if "reliability" not in study.dims:
        raise InputError("a crossover map needs a study that was run with `reliabilities`.")
    found = _only(sim.crossover(study), "estimator", "size", "reliability")
    names = estimators or [name for name in found["estimator"].values if name != BASELINE]
    if not names:
        raise InputError(f"a crossover map needs an estimator besides {BASELINE!r}. Add one.")
    columns = min(len(names), MAPS_PER_ROW)
    rows = -(-len(names) // columns)
    picture = figure(max(7, 0.5 + 3.3 * columns), 1.3 + 2.5 * rows)
    for panel, name in enumerate(names, 1):
        axes = picture.add_subplot(rows, columns, panel)
        _map(axes, found.sel(estimator=name).transpose("size", "reliability"), world)
        axes.set_title(short(name))
    marked = "" if world is None else " The diamond is the archive."
    picture.suptitle(
        f"Points of pair accuracy ahead of {BASELINE} (simulated).{marked}\n"
        "A number is grey where its 95% interval holds zero, and bold where it shows a lead.",
        fontsize=10,
    )
    picture.supxlabel("north-star reliability", fontsize=10)
    picture.supylabel("experiments", fontsize=10)
    return picture


@styled
def audit(found: xr.Dataset) -> Figure:
    """Each real statistic against its simulated median and 5%–95% range, a point per metric."""
    picture = figure(11, 5.8)
    for panel, name in enumerate(found["statistic"].values, 1):
        axes, one = picture.add_subplot(2, 4, panel), found.sel(statistic=name)
        outside = (one["observed"] < one["lower"]) | (one["observed"] > one["upper"])
        colours = np.where(outside, VERMILION, BLUE).tolist()
        axes.hlines(one["observed"], one["lower"], one["upper"], colors=colours, alpha=0.25)
        axes.scatter(one["median"], one["observed"], 10, c=colours)
        middle = float(one["observed"].median())
        axes.axline((middle, middle), slope=1, color=INK, ls="--", lw=0.8)
        axes.set_title(f"{name}: {one['inside'].item():.0%} inside")
    picture.supxlabel("simulated archives: median, and 5% to 95%", fontsize=10)
    picture.supylabel("the archive", fontsize=10)
    return picture


@styled
def construction(size: int, alignment: float, spread_ratio: float, noise: float) -> Figure:
    """The closed form around one setting: against size, against alignment, and the crossover."""
    picture = figure(11, 3.6)
    by_size, by_alignment, boundary = picture.subplots(1, 3)
    sizes, alignments = np.geomspace(size / 20, size * 20, 200), np.linspace(0.01, 0.95, 200)
    panels = {
        by_size: np.broadcast_arrays(sizes, sizes, alignment),
        by_alignment: np.broadcast_arrays(alignments, size, alignments),
    }
    for axes, (x, k, a) in panels.items():
        axes.plot(x, sim.uncorrected_accuracy(k, a, spread_ratio, noise), label="uncorrected")
        axes.plot(x, sim.corrected_accuracy(k, noise), label="corrected exactly")
        for i in range(10, len(x), 36):
            pair = sim.simulate_construction(k[i], a[i], spread_ratio, noise)
            axes.scatter([x[i], x[i]], pair, 16, c=[BLUE, VERMILION])
    by_size.set(xscale="log", xlabel="experiments", ylabel="pair accuracy")
    by_size.set_title(f"alignment {alignment:g}; dots are Monte Carlo")
    by_size.legend()
    by_alignment.set(xlabel="rank alignment", title=f"{size} experiments")
    for factor, line in {0.5: ":", 1: "-", 2: "--"}.items():
        crossing = sim.crossover_size(alignments, factor * spread_ratio, noise)
        boundary.plot(alignments, crossing, line, color=INK, label=f"w = {factor * spread_ratio:g}")
    boundary.plot(alignment, sim.crossover_size(alignment, spread_ratio, noise), "*", ms=12)
    boundary.axhline(size, color=GREY, lw=0.8)
    boundary.set(yscale="log", xlabel="rank alignment", title="crossover size")
    boundary.legend()
    return picture


def _map(axes: Axes, found: xr.Dataset, world: sim.World | None) -> None:
    points, sizes, rungs = 100 * found["gap"].values, found["size"], found["reliability"]
    norm = CenteredNorm(halfrange=15)
    axes.imshow(points, BEHIND_TO_AHEAD, norm, aspect="auto", origin="lower")
    for (row, column), gap in np.ndenumerate(points):
        standing = found["standing"].values[row, column]
        label = axes.annotate(f"{gap:+.1f}", (column, row), ha="center", va="center", fontsize=8)
        label.set(color=INK if standing else GREY, weight="bold" if standing > 0 else "normal")
    axes.set_xticks(range(len(rungs)), [f"{rung:g}" for rung in rungs.values])
    axes.set_yticks(range(len(sizes)), sizes.values)
    if world is not None:
        # An archive beyond the grid is marked just outside it, not in a cell that is not its own.
        x = _position(world.reliability, rungs.values, 1e-3)
        y = _position(np.log(world.size), np.log(sizes.values), 0)
        axes.plot(
            x, y, "D", ms=23, mfc="none", color=INK, clip_on=False, scalex=False, scaley=False
        )


def _position(value: float, grid: np.ndarray, slack: float) -> float:
    ends = [grid[0] - slack, *grid, grid[-1] + slack]
    cells = [0, *range(len(grid)), len(grid) - 1]
    return float(np.interp(value, ends, cells, left=-0.6, right=len(grid) - 0.4))


def _dumbbells(axes: Axes, first: xr.DataArray, then: xr.DataArray, labels: Sequence[str]) -> None:
    first = first.sortby(first)
    then, row = then.sel(estimator=first["estimator"]), np.arange(len(first))
    axes.hlines(row, first, then, colors=np.where(then < first, VERMILION, BLUE).tolist())
    axes.plot(first, row, "o", color=INK, mfc="white", label=labels[0])
    axes.plot(then, row, "o", color=INK, ms=4, label=labels[1])
    axes.set_yticks(row, [short(name) for name in first["estimator"].values])
    axes.set_xlabel("pair accuracy (simulated)")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize=9)
    axes.grid(axis="y")


def _looks(study: xr.Dataset) -> dict[str, dict[str, Any]]:
    """A line for each estimator, told apart by more than colour. The baseline is black."""
    looks, hues = {}, len(COLOURS) - 1
    for i, name in enumerate(study["estimator"].values):
        colour, width = (INK, 2.5) if name == BASELINE else (COLOURS[i % hues], 1.3)
        looks[name] = {"color": colour, "lw": width, "ls": "--" if i >= hues else "-", "ms": 4}
        looks[name] |= {"marker": MARKERS[i % len(MARKERS)], "label": short(name)}
    return looks


def _only(data: Any, *dims: str) -> Any:
    """The data without any other dimension, which must hold a single label."""
    others = [dim for dim in data.dims if dim not in dims]
    if several := [dim for dim in others if data.sizes[dim] > 1]:
        raise InputError(f"this plot shows one {listing(several)} at a time. Choose with `.sel`.")
    return data.squeeze(others)
