"""A mixture of normal distributions for each experiment."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from proxyrank.archive import Array

BISECTIONS = 36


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
        weight, mean, sd = self.weight, self.mean[:, None], np.sqrt(self.variance)
        spread = np.vecdot(weight, self.variance + (self.centre - mean) ** 2)[:, None]
        # Chebyshev's inequality brackets the quantile.
        point, step = mean, np.sqrt(spread / min(level, 1 - level))
        for _ in range(BISECTIONS):
            step = step / 2
            below = np.vecdot(weight, ndtr((point - self.centre) / sd))
            point = point + step * np.sign(level - below)[:, None]
        return point[:, 0]
