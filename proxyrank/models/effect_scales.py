"""Each experiment's effect scale λ_k, and the tail weight of their distribution.

λ_k ~ InverseGamma(df / 2, df · size / 2), so that true effects are Student-t. Both are integrated
on grids.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from proxyrank.archive import Array

TAIL_DF = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 20, 50, 200])

_SCALES = np.exp(np.linspace(-7, 11, 73))
_SIZES = np.exp(np.linspace(-1.5, 1.5, 13))
_RATIO = _SIZES[:, None] / _SCALES
_PRIOR = softmax(TAIL_DF[:, None, None] / 2 * (np.log(_RATIO) - _RATIO), axis=-1)


class EffectScales(NamedTuple):
    """The posterior of every λ_k, in units that make `size` one."""

    probability: Array  # (experiment, grid)
    grid: Array
    size: float  # the factor by which Σ grows to match
    tail_probability: Array  # over TAIL_DF

    def expect(self, values: Array) -> Array:
        """The posterior mean of values (experiment, grid)."""
        return (self.probability * values).sum(-1)


def effect_scales(dimensions: Array, noise: Array, squares: Array) -> EffectScales:
    """The posterior when squares_k ~ (λ_k + noise_k) χ²(dimensions_k)."""
    total = _SCALES + noise[:, None]
    log_likelihood = -(dimensions[:, None] * np.log(total) + squares[:, None] / total) / 2
    likelihood = softmax(log_likelihood, axis=1) + 1e-200
    evidence = np.log(_PRIOR @ likelihood.T).sum(-1)
    # With no true effects in sight, nothing should move the size.
    weight = softmax(evidence - np.log(_SIZES) ** 2 / 2)
    probability = likelihood * np.tensordot(weight, _PRIOR, 2)
    size = float(np.exp(weight.sum(0) @ np.log(_SIZES)))
    probability /= probability.sum(1, keepdims=True)
    return EffectScales(probability, _SCALES / size, size, weight.sum(1))
