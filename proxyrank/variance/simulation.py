"""Grids with known components, and the floors and the power that follow from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from proxyrank.archive import Array
from proxyrank.variance.components import (
    COMPONENTS,
    Grid,
    Layout,
    components,
    counting_noise,
)
from proxyrank.variance.floor import in_batches, resolution_floor


@dataclass(frozen=True)
class Truth:
    """The mean rate, the four variances, and where the counting noise goes.

    `shared` is the share of the binomial variance that a construction's seeds have in common, and
    `own` the share that is a cell's own. With `itemized`, item-level rows measure those shares.
    """

    rate: float = 0.5
    construction: float = 0.0
    sampling: float = 0.0
    interaction: float = 0.0
    execution: float = 0.0
    shared: float = 0.0
    own: float = 1.0
    itemized: bool = False

    def variants(self, sizes: Iterable[tuple[str, float]]) -> list["Truth"]:
        """This truth, and those in which any of these components take these sizes instead."""
        truths = [self]
        for name, size in sizes:
            change: dict[str, Any] = {name: size}
            truths += [replace(truth, **change) for truth in truths]
        return truths


def draw_grids(layout: Layout, truth: Truth, count: int, rng: np.random.Generator) -> Grid:
    """Simulate `count` grids: Gaussian effects, binomial counts, and whole items that flip."""
    constructions, seeds = layout.runs.shape

    def effects(variance: float, *shape: int) -> Array:
        return rng.normal(0, np.sqrt(variance), (count, *shape)) if variance else np.zeros(1)

    rows = truth.rate + effects(truth.construction, constructions, 1)
    table = rows + effects(truth.sampling, 1, seeds)
    table = table + effects(truth.interaction, constructions, seeds)
    table = np.broadcast_to(table, (count, constructions, seeds))
    if layout.items is None:
        runs = table.reshape(count, -1)[:, layout.cell]
        return Grid(layout, runs + effects(truth.execution, len(layout.cell)))

    # Counting noise blends the two extremes: one count per construction, and one per cell.
    row_items = 1 / np.mean(1 / layout.items, axis=1, keepdims=True)
    rows, table = np.broadcast_to(rows, (count, constructions, 1)).clip(0, 1), table.clip(0, 1)
    shared_error, shared_noise = _count(rows, row_items, truth.shared, rng)
    own_error, own_noise = _count(table, layout.items, truth.own, rng)
    if truth.itemized:  # the shared part is read from a mean square between items
        freedom = (row_items - 1).sum()
        wobble = rng.chisquare(freedom, count) / freedom - 1
        shared_noise = shared_noise + wobble * (shared_noise + own_noise / seeds)
    runs = (table + shared_error + own_error).reshape(count, -1)[:, layout.cell]
    if truth.execution:
        items = layout.items.ravel()[layout.cell]
        gained, lost = rng.poisson(truth.execution * items**2 / 2, (2, *runs.shape))
        runs += (gained - lost) / items
    return Grid(layout, runs, shared_noise, own_noise)


def relative_floor(
    layout: Layout, truth: Truth, component: str, draws: int, rng: np.random.Generator
) -> float:
    """A component's floor, as a multiple of the background that is subtracted to reach it.

    The background is itself estimated. Dividing each null estimate by its own background carries
    that error into the floor, which keeps false claims at their stated rate in small grids too.
    """
    if component == "execution":  # at zero, repeats agree exactly in every draw
        return 0.0
    zero: dict[str, Any] = {component: 0.0}
    ratios = _ratios(layout, replace(truth, **zero), draws, rng, f"floor of {component}")
    return float(resolution_floor(ratios[:, COMPONENTS.index(component)]))


def power(
    layout: Layout, truth: Truth, targets: tuple[str, ...], draws: int, rng: np.random.Generator
) -> float:
    """The share of simulated grids in which every target clears its floor."""
    floors = [relative_floor(layout, truth, name, draws, rng) for name in targets]
    ratios = _ratios(layout, truth, draws, rng, "power")
    return float((ratios[:, [COMPONENTS.index(name) for name in targets]] > floors).all(1).mean())


def _ratios(
    layout: Layout, truth: Truth, draws: int, rng: np.random.Generator, label: str
) -> Array:
    def draw(count: int) -> Array:
        estimate, background = components(draw_grids(layout, truth, count, rng))
        with np.errstate(divide="ignore", invalid="ignore"):
            return estimate / background

    return in_batches(draw, draws, numbers_per_draw=len(layout.cell), label=label)


def _count(
    rate: Array, items: Array, share: float, rng: np.random.Generator
) -> tuple[Array | float, Array | float]:
    """`share` of a binomial count's variance: its errors, and that variance as estimated."""
    if not share:
        return 0.0, 0.0
    whole = np.rint(items).astype(int)
    counted = rng.binomial(whole, rate) / whole
    return np.sqrt(share) * (counted - rate), share * counting_noise(counted, whole).mean((1, 2))
