"""Resamples as weights on the experiments, so that a thousand of them are one matrix product.

Weights are (experiment,) or (resample, experiment). Values are (..., candidate, experiment), with
NaN where unmeasured. Arms that share a control always get the same weight.
"""

import numpy as np
import pandas as pd

from proxyrank.archive import MIN_EXPERIMENTS, Array, Pairs, mean_of_known
from proxyrank.diagnostics.floor import MIN_DRAWS
from proxyrank.diagnostics.needs import need_count

INTERVAL = (0.05, 0.95)


def bootstrap(parents: Array, resamples: int, rng: np.random.Generator) -> Array:
    """How often each experiment is drawn, with replacement."""
    need_count("resamples", resamples, MIN_DRAWS)
    codes, distinct = pd.factorize(parents)
    count = len(distinct)
    return rng.multinomial(count, np.full(count, 1 / count), resamples)[:, codes].astype(float)


def subsamples(parents: Array, size: int, count: int, rng: np.random.Generator) -> Array:
    """Masks that each pick `size` parents, without replacement."""
    codes, distinct = pd.factorize(parents)
    return rng.permuted(np.tile(np.arange(len(distinct)) < size, (count, 1)), axis=1)[:, codes]


def total(values: Array, weights: Array) -> Array:
    return np.asarray(weights @ np.where(np.isnan(values), 0.0, values).mT)


def mean(values: Array, weights: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return total(values, weights) / total(~np.isnan(values), weights)


def covariance(a: Array, b: Array, weights: Array) -> Array:
    """The sample covariance of two series that have the same gaps."""
    count = total(~np.isnan(a), weights)
    count = np.where(count < MIN_EXPERIMENTS, np.nan, count)
    a, b = (series - mean_of_known(series, -1)[..., None] for series in (a, b))
    products = total(a * b, weights)
    centred = products - total(a, weights) * total(b, weights) / count
    # A resample of one experiment over and over leaves only rounding.
    return np.where(np.abs(centred) < 1e-12 * np.abs(products), 0, centred) / (count - 1)


def error_moments(pairs: Pairs, weights: Array) -> Array:
    """`obs_corr` and `obs_cov`, stacked on a new first axis."""
    c, vx, vy = (mean(entry + 0 * pairs.c, weights) for entry in (pairs.c, pairs.vx, pairs.vy))
    return np.stack([c / np.sqrt(vx * vy), c])


def quantiles(draws: Array, levels: tuple[float, ...] = INTERVAL) -> Array:
    """Quantiles along the first axis, of the draws that are defined."""
    none = np.isnan(draws).all(0)
    return np.where(none, np.nan, np.nanquantile(np.where(none, 0, draws), levels, axis=0))
