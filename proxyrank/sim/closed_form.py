"""The paper's stylized construction, in which subtracting Ω exactly can still rank worse.

Across candidates the true moment is T ~ N(0, 1), and the sampling-error moment is E ~ N(0, w²),
with Pearson correlation r to T. An archive of K experiments measures T + E with noise of variance
g = c² / K. The uncorrected score is that measurement, and the corrected score subtracts E from it.

In every function `alignment` is the Spearman correlation of T and E, `spread_ratio` is w, `noise`
is c and `size` is K. Arguments broadcast, except in `simulate_construction`.
"""

import numpy as np
from numpy.typing import ArrayLike

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.ranking.losses import pair_accuracy


def uncorrected_accuracy(
    size: ArrayLike, alignment: ArrayLike, spread_ratio: ArrayLike, noise: ArrayLike
) -> Array:
    """½ + arcsin[(1 + wr) / √(1 + w² + 2wr + g)] / π"""
    r, w, g = _pearson(alignment), _positive("spread_ratio", spread_ratio), _g(size, noise)
    return _accuracy((1 + w * r) / np.sqrt(1 + w**2 + 2 * w * r + g))


def corrected_accuracy(size: ArrayLike, noise: ArrayLike) -> Array:
    """½ + arcsin[1 / √(1 + g)] / π, whatever the alignment."""
    return _accuracy(1 / np.sqrt(1 + _g(size, noise)))


def crossover_size(alignment: ArrayLike, spread_ratio: ArrayLike, noise: ArrayLike) -> Array:
    """K* = c² r (2 + wr) / [w (1 - r²)], beyond which the corrected score ranks better.

    It is zero where the alignment is not positive, and infinite where it is perfect.
    """
    r = np.maximum(_pearson(alignment), 0)
    w, c = _positive("spread_ratio", spread_ratio), _positive("noise", noise)
    with np.errstate(divide="ignore"):
        return c**2 * r * (2 + w * r) / (w * (1 - r**2))


def simulate_construction(
    size: float,
    alignment: float,
    spread_ratio: float,
    noise: float,
    *,
    replicates: int = 4000,
    seed: int = 0,
) -> tuple[float, float]:
    """The uncorrected and the corrected accuracy by Monte Carlo, on catalogs of 69 candidates."""
    r, w, g = _pearson(alignment), _positive("spread_ratio", spread_ratio), _g(size, noise)
    truth, other, error = np.random.default_rng(seed).standard_normal((3, replicates, 69))
    shared = w * (r * truth + np.sqrt(1 - r**2) * other)
    measured = truth + shared + np.sqrt(g) * error
    uncorrected, corrected = pair_accuracy(np.stack([measured, measured - shared]), truth).mean(1)
    return float(uncorrected), float(corrected)


def _accuracy(correlation: Array) -> Array:
    return 0.5 + np.arcsin(np.clip(correlation, -1, 1)) / np.pi


def _pearson(alignment: ArrayLike) -> Array:
    spearman = np.asarray(alignment, float)
    if not (np.abs(spearman) <= 1).all():
        raise InputError(f"`alignment` is {spearman}. A Spearman correlation lies within ±1.")
    # Dividing by sin(π/6), which rounds to just under ½, makes a perfect alignment exactly 1.
    return np.sin(np.pi / 6 * spearman) / np.sin(np.pi / 6)


def _g(size: ArrayLike, noise: ArrayLike) -> Array:
    return _positive("noise", noise) ** 2 / _positive("size", size)


def _positive(name: str, value: ArrayLike) -> Array:
    number = np.asarray(value, float)
    if not (number > 0).all():
        raise InputError(f"`{name}` is {number}. Give a positive number.")
    return number
