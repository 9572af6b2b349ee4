"""The estimator: a two-way analysis of cell means, less the counting noise where it lands.

Run r of construction i under seed j measures

    rate = μ + a_i + b_j + ab_ij + e_ijr + u_i + w_ij,

where u and w are the counting noise of finite items: u is common to a construction's seeds because
they share its items, and w is the cell's own. A repeat holds both fixed. The mean squares of the
I × J cell means, with r_ij runs in a cell, have expectations

    E MS_AB = σ²_ab + σ²_e mean(1 / r_ij) + var w
    E MS_A  = E MS_AB + J (σ²_a + var u)
    E MS_B  = E MS_AB + I σ²_b

exactly, whatever the item counts and wherever the repeats fall.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array

COMPONENTS = ("construction", "sampling", "interaction", "execution")


@dataclass(frozen=True, eq=False)
class Layout:
    """How a grid was run. Runs are listed cell by cell, in row-major order."""

    runs: Array  # (construction, seed)
    items: Array | None = None  # (construction, seed); None for a continuous score

    @cached_property
    def cell(self) -> Array:
        """Each run's position in the flattened grid."""
        return np.repeat(np.arange(self.runs.size), self.runs.ravel())

    @cached_property
    def first_run(self) -> Array:
        return np.searchsorted(self.cell, np.arange(self.runs.size))

    @property
    def repeats(self) -> int:
        return int(self.runs.sum() - self.runs.size)

    def can_test(self, component: str) -> bool:
        """Without repeats, execution has no estimate, and a score's interaction no background."""
        blind = ("execution", "interaction") if self.items is None else ("execution",)
        return self.repeats > 0 or component not in blind

    def cell_means(self, values: Array) -> Array:
        """From (..., run) to (..., construction, seed)."""
        totals = np.add.reduceat(values, self.first_run, axis=-1) if self.repeats else values
        return totals.reshape(*values.shape[:-1], *self.runs.shape) / self.runs


class Grid(NamedTuple):
    """Measured rates (..., run), and the variances (...) of their counting noise."""

    layout: Layout
    rate: Array
    shared_noise: Array | float = 0.0  # var u
    own_noise: Array | float = 0.0  # var w


class Components(NamedTuple):
    """Arrays (..., component), in the order of COMPONENTS."""

    estimate: Array  # untruncated, so that it is unbiased
    background: Array  # what was subtracted to reach it; its own noise is in proportion to this


def counting_noise(rate: Array, items: Array) -> Array:
    """The unbiased estimate of a rate's binomial variance, p̂ (1 - p̂) / (n - 1)."""
    return rate * (1 - rate) / (items - 1)


def components(grid: Grid) -> Components:
    """Solve the expectations above. Without repeats, execution stays inside the interaction."""
    layout = grid.layout
    constructions, seeds = layout.runs.shape
    ms_a, ms_b, ms_ab = _mean_squares(layout.cell_means(grid.rate))
    execution = _variance_among_repeats(layout, grid.rate)
    carried = np.nan_to_num(execution) * np.mean(1 / layout.runs)
    total = np.stack([ms_a / seeds, ms_b / constructions, ms_ab, execution], axis=-1)
    background = np.stack(
        [
            ms_ab / seeds + grid.shared_noise,
            ms_ab / constructions,
            carried + grid.own_noise,
            np.zeros_like(ms_ab),
        ],
        axis=-1,
    )
    return Components(total - background, np.maximum(background, 0))


def _mean_squares(table: Array) -> Array:
    constructions, seeds = table.shape[-2:]
    rows, columns = table.mean(-1), table.mean(-2)
    residual = table - rows[..., None] - (columns - rows.mean(-1, keepdims=True))[..., None, :]
    squares = np.stack(
        [
            seeds * rows.var(-1, ddof=1),
            constructions * columns.var(-1, ddof=1),
            np.square(residual).sum((-2, -1)) / ((constructions - 1) * (seeds - 1)),
        ]
    )
    # A factor that changes nothing leaves rounding error, which would clear a floor of zero.
    rounding = constructions * seeds * (4 * np.spacing(np.abs(rows).max(-1))) ** 2
    return np.where(squares > rounding, squares, 0)


def _variance_among_repeats(layout: Layout, rate: Array) -> Array:
    if not layout.repeats:
        return np.full(rate.shape[:-1], np.nan)
    # Measured from each cell's first run, repeats that agree give exactly zero.
    shift = rate - rate[..., layout.first_run[layout.cell]]
    between = (layout.runs * layout.cell_means(shift) ** 2).sum((-2, -1))
    return (np.square(shift).sum(-1) - between) / layout.repeats
