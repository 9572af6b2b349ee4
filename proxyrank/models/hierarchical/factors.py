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

    @property
    def common(self) -> Array:
        """The share of each direction's variance that a common factor explains."""
        return np.maximum(1 - 1 / self.size, 0) * self.odds / (1 + self.odds)


def find_factors(correlation: Array, experiments: int) -> Factors:
    """Principal-axis factoring. Beyond the few that M and K allow, directions are ordinary."""
    own = 1 / np.diag(np.linalg.inv(correlation))
    most = min(1.5 * np.sqrt(len(own)), 0.8 * np.sqrt(experiments))
    ordinary = (1 - most / len(own)) * (len(own) - 1)
    for _ in range(ROUNDS):
        values, vectors = np.linalg.eigh(correlation / np.sqrt(np.outer(own, own)))
        loadings = np.sqrt(own)[:, None] * vectors * np.sqrt(values)
        size = values / np.interp(ordinary, range(len(own)), values)
        odds = np.minimum(size / STANDS_OUT, 10) ** SHARPNESS
        common = np.maximum(1 - 1 / values, 0) * odds / (1 + odds)
        own = np.maximum(1 - loadings**2 @ common, own / 2)
    return Factors(loadings, size, odds)
