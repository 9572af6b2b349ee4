"""Two measures of how much an archive can say about a metric. Arrays are (..., experiment)."""

import numpy as np

from proxyrank.archive import Array, mean_of_known


def effective_size(effect: Array) -> Array:
    """(Σ d²)² / Σ d⁴ with d_k = x_k - x̄: how many experiments' worth of leverage there is."""
    squares = _squared_deviations(effect)
    with np.errstate(invalid="ignore"):
        return np.asarray(squares.sum(-1) ** 2 / np.vecdot(squares, squares))


def reliability(effect: Array, variance: Array) -> Array:
    """1 - v̄ / s²: the share of the effects' variance that is not sampling error."""
    count = np.count_nonzero(~np.isnan(effect), axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = _squared_deviations(effect).sum(-1) / (count - 1)
        return np.where(spread > 0, 1 - mean_of_known(variance, -1) / spread, np.nan)


def _squared_deviations(effect: Array) -> Array:
    return np.where(np.isnan(effect), 0, effect - mean_of_known(effect, -1)[..., None]) ** 2
