"""Each experiment's effect scale λ_k, and the distribution that the scales come from.

A share of experiments change nothing: λ_k = 0. In the rest, true effects are Student-t:
λ_k ~ InverseGamma(df / 2, df · size / 2). Everything is integrated on grids.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from proxyrank.archive import Array

TAIL_DF = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 20, 50, 200])
NULL_SHARE = np.array([0, 0.2, 0.45, 0.65, 0.8, 0.92])

_NULL_PRIOR = np.array([0.7] + [0.06] * 5)
_SIZES = np.exp([-1.6, -0.7, -0.25, 0, 0.25, 0.7, 1.6])
_SCALES = np.exp(np.linspace(-8, 10, 61))  # the first stands for zero
_RATIO = _SIZES[:, None] / _SCALES
_SLAB = softmax(TAIL_DF[:, None, None] / 2 * (np.log(_RATIO) - _RATIO), axis=-1) + 1e-100
_NULL = NULL_SHARE[:, None, None, None]
_PRIOR = (1 - _NULL) * _SLAB + _NULL * (_SCALES[0] == _SCALES)  # (null share, df, size, λ)

# With no true effects in sight, nothing should move the size.
_LOG_HYPERPRIOR = np.log(_NULL_PRIOR)[:, None, None] - np.log(_SIZES) ** 2 / 2


class Shape(NamedTuple):
    """The posterior of the scales' distribution."""

    probability: Array  # (NULL_SHARE, TAIL_DF)

    @property
    def tail_df(self) -> float:
        """The geometric mean."""
        return np.exp(self.probability.sum(0) @ np.log(TAIL_DF))

    def draw(self, size: int | tuple[int, ...], rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of the null share and of the degrees of freedom."""
        cells = rng.choice(self.probability.size, size, p=self.probability.ravel())
        null, tail = np.unravel_index(cells, self.probability.shape)
        return NULL_SHARE[null], TAIL_DF[tail]


class EffectScales(NamedTuple):
    """The posterior of every λ_k, in units that make `size` one."""

    probability: Array  # (experiment, grid)
    grid: Array
    size: float  # the factor by which Σ grows to match
    shape: Shape

    def expect(self, values: Array) -> Array:
        """The posterior mean of values (experiment, band, grid)."""
        return np.matvec(values, self.probability)


def effect_scales(dimensions: Array, noise: Array, squares: Array) -> EffectScales:
    """The posterior when squares ~ (λ_k + noise) χ²(dimensions), in arrays (experiment, band)."""
    total = _SCALES + noise[..., None]
    log_likelihood = -(np.vecmat(dimensions, np.log(total)) + np.vecmat(squares, 1 / total)) / 2
    likelihood = np.exp(np.maximum(log_likelihood - log_likelihood.max(1, keepdims=True), -200))
    some, none = _SLAB @ likelihood.T, likelihood[:, 0]
    evidence = [np.log((1 - share) * some + share * none).sum(-1) for share in NULL_SHARE]
    weight = softmax(evidence + _LOG_HYPERPRIOR)
    probability = likelihood * np.tensordot(weight, _PRIOR, 3)
    probability /= probability.sum(1, keepdims=True)
    size = float(np.exp(weight.sum((0, 1)) @ np.log(_SIZES)))
    return EffectScales(probability, _SCALES / size, size, Shape(weight.sum(2)))
