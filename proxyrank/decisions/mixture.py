"""A mixture of normal distributions for each experiment."""

from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, softmax

from proxyrank.archive import Array


class Mixture(NamedTuple):
    """Arrays (experiment, component). The weights need not be normalised."""

    log_weight: Array
    centre: Array
    variance: Array

    @property
    def weight(self) -> Array:
        return softmax(self.log_weight, axis=1)

    @property
    def mean(self) -> Array:
        return np.vecdot(self.weight, self.centre)

    def probability_above(self, value: float) -> Array:
        return np.vecdot(self.weight, ndtr((self.centre - value) / np.sqrt(self.variance)))

    def quantile(self, level: float) -> Array:
        weight, mean, sd = self.weight, self.mean, np.sqrt(self.variance)
        offset = self.centre - mean[:, None]
        # Chebyshev's inequality puts the quantile within this of the mean.
        reach = np.sqrt(np.vecdot(weight, self.variance + offset**2) / min(level, 1 - level))

        def excess(share: Array, k: Array) -> Array:
            z = ((share * reach[k])[:, None] - offset[k]) / sd[k]
            return np.vecdot(weight[k], ndtr(z)) - level

        found = find_root(
            excess, (-1, 1), args=(np.arange(len(mean)),), tolerances={"xatol": 1e-10}
        )
        return mean + found.x * reach
