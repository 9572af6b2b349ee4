"""The directions in which the candidates' true effects vary, and which of them are common."""

from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array

# A direction is common if its variance is this many times that of the largest ordinary direction.
STANDS_OUT = 1.8
SHARPNESS = 16
ROUNDS = 3


class Factors(NamedTuple):
    """The principal components of correlations, each metric in units of its unshared part."""

    loadings: Array  # (metric, direction), a square root of the correlations
    size: Array  # each direction's variance, over that of the largest ordinary one
    odds: Array  # that it is a factor common to several metrics


def find_factors(correlation: Array) -> Factors:
    """Principal-axis factoring, in which all but the largest 1.5 √M directions are ordinary."""
    own = 1 / np.diag(np.linalg.inv(correlation))
    ordinary = max(0, 1 - 1.5 / np.sqrt(len(own)))
    for _ in range(ROUNDS):
        values, vectors = np.linalg.eigh(correlation / np.sqrt(np.outer(own, own)))
        loadings = np.sqrt(own)[:, None] * vectors * np.sqrt(values)
        size = values / np.quantile(values, ordinary)
        odds = np.minimum(size / STANDS_OUT, 10) ** SHARPNESS
        common = np.maximum(1 - 1 / values, 0) * odds / (1 + odds)
        own = np.maximum(1 - loadings**2 @ common, own / 2)
    return Factors(loadings, size, odds)
