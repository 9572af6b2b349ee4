"""Where counting noise lands, measured from the outcomes of single items."""

import numpy as np

from proxyrank.archive import Array
from proxyrank.variance.components import Layout


def split_counting_noise(
    layout: Layout, run: Array, item: Array, success: Array
) -> tuple[float, float]:
    """The counting variance that seeds share, and the part that is items flipping on a repeat.

    The arguments have one entry per outcome. An item is known by its code within a construction.
    """
    constructions, seeds = layout.runs.shape
    shared = flips = 0.0
    order = np.argsort(run, kind="stable")
    starts = layout.first_run[::seeds]
    for row, rows in enumerate(np.split(order, np.searchsorted(run[order], starts[1:]))):
        covariance = _covariance_of_rates(run[rows] - starts[row], item[rows], success[rows])
        seed = np.repeat(np.arange(seeds), layout.runs[row])
        weight = 1 / layout.runs[row, seed]
        same_cell = seed[:, None] == seed
        shared += weight @ (covariance * ~same_cell) @ weight / (seeds * (seeds - 1))
        flips += np.trace(covariance) - weight @ (covariance * same_cell).sum(1)
    return shared / constructions, flips / layout.repeats if layout.repeats else 0.0


def _covariance_of_rates(run: Array, item: Array, success: Array) -> Array:
    """cov(p̂_r, p̂_s) = n_rs cov(z_r, z_s) / (n_r n_s), over the n_rs items that both runs have."""
    column = np.unique(item, return_inverse=True)[1]
    present, outcome = np.zeros((2, run.max() + 1, column.max() + 1))
    present[run, column], outcome[run, column] = 1, success
    overlap, totals = present @ present.T, outcome @ present.T
    products = overlap * (outcome @ outcome.T) - totals * totals.T
    items = present.sum(1)
    return products / np.maximum(overlap - 1, 1) / np.outer(items, items)
