"""How a group's true effects depart from those that all groups share.

The functions take NumPy or JAX arrays, with any leading axes, so that the NumPyro model and its
Gibbs sampler share them.

With M metrics, a group has 2M - 1 possible departures: one for each metric, then one for the north
star's slope on each candidate. Each has a `depth` in [0, 1], which is exactly 0 for most of them,
and a standard normal `size`.
"""

from typing import Any, NamedTuple

import numpy as np

from proxyrank.archive import Array

# A departing metric is rescaled by a factor with this standard deviation of its logarithm.
STRETCH_SD = 0.5
# The standard deviations of a change of slope, and of a group's shift in mean effect, with every
# metric in units of its `spread`.
SLOPE_SD, SHIFT_SD = 0.5, 0.5
# A departure takes full effect from this depth. NUTS needs a ramp in place of a step.
RAMP = 0.05


class Groups(NamedTuple):
    """Which group each experiment is in, and the scale on which groups can differ."""

    code: Array  # (experiment,), from 0
    spread: Array  # (metric,): the typical size of a true effect, by the method of moments

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of groups, and of possible departures in each."""
        return int(self.code.max()) + 1, 2 * len(self.spread) - 1

    @property
    def places(self) -> tuple[Array, Array]:
        """The row and the column of the loading matrix that each departure sets."""
        metrics = np.arange(len(self.spread))
        return np.r_[metrics, 0 * metrics[1:]], np.r_[metrics, metrics[1:]]


def entries(depth: Any, size: Any, row: Array, column: Array, spread: Array) -> tuple[Any, Any]:
    """Each departure's loading, and the standard deviation of the unshared effect that it adds.

    A metric turns through the angle π · depth: at a right angle it is decoupled from all others,
    and at π it is reversed. A slope departs by a normal amount.
    """
    xp = depth.__array_namespace__()
    size, own = size * xp.minimum(depth / RAMP, 1), row == column
    stretch = xp.exp(STRETCH_SD * size)
    slope = SLOPE_SD * size * spread[row] / spread[column]
    loading = xp.where(own, stretch * xp.cos(np.pi * depth), slope)
    return loading, own * spread[row] * stretch * xp.sin(np.pi * depth)


def loadings(depth: Any, size: Any, groups: Groups) -> tuple[Any, Any]:
    """L_g (..., group, metric, metric) and b_g (..., group, metric)."""
    row, column = groups.places
    loading, unshared_sd = entries(depth, size, row, column, groups.spread)
    unit = np.eye(len(groups.spread))
    return (unit[row].T * loading[..., None, :]) @ unit[column], unshared_sd[..., : len(unit)]


def group_covariance(shared: Any, loading: Any, unshared_sd: Any) -> Any:
    """L_g Σ L_g' + diag(b_g²), from a Σ that has no axis of groups."""
    own = unshared_sd[..., None] ** 2 * np.eye(shared.shape[-1])
    return loading @ shared[..., None, :, :] @ loading.mT + own


def population_by_group(population: Any, sigma: Any, loading: Any, unshared_sd: Any) -> Any:
    """Each group's covariance of true effects, from that of the shared ones over the population."""
    xp = population.__array_namespace__()
    mean_scale = xp.linalg.trace(xp.linalg.solve(sigma, population)) / sigma.shape[-1]
    return group_covariance(population, loading, unshared_sd * mean_scale[..., None, None] ** 0.5)
