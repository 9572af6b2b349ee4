"""Where each classical estimator's scores settle as the archive grows without end."""

import numpy as np
from scipy.special import ndtr

from proxyrank.archive import Array, Pairs, mean_of_known
from proxyrank.estimators import CRITICAL_Z, Kernel
from proxyrank.ranking import ESTIMATORS, Scale
from proxyrank.sim.world import World

# Given the Ω_k, these see the effects only through sums of squares and products.
QUADRATIC = (
    *("ols_r", "ols_slope", "deming_slope", "deming_cov_slope"),
    *("tc_slope", "pda", "tc_rho", "obs_corr", "obs_cov"),
)
# The chance of significance is smooth in λ, so neighbouring λ can be taken together.
SCALE_GROUPS = 64


def limit_scores(world: World, estimator: str, scale: Scale = "standardized") -> Array:
    """The estimator's scores (candidate,) at K = ∞, or NaN if its limit is not known."""
    if estimator == "re_rho":  # consistent, whatever the tails
        return world.rho.values
    if estimator == "share_significant":
        return _share_significant(world)
    if estimator not in QUADRATIC:
        return np.full(len(world.candidates), np.nan)
    kernel = ESTIMATORS[estimator].function
    assert isinstance(kernel, Kernel)
    return kernel(_population(world, scale)).value


def _population(world: World, scale: Scale) -> Pairs:
    """Four experiments for each Ω_k, whose mean is zero and whose covariance is Σ + Ω_k exactly."""
    _, _, vx, vy, c = world.templates.pairs(standardized=scale == "standardized")
    variance, cross = world.true_moments
    if scale == "standardized":
        unit = mean_of_known(world.templates.expanded.variance, 0)
        variance, cross = variance / unit, cross / np.sqrt(unit * unit[0])
    usual = np.nan_to_num(world.error_correlation)[:, None] * np.sqrt(vx * vy)
    xx, yy = variance[1:, None] + vx, variance[0] + vy
    xy = cross[1:, None] + np.where(np.isnan(c), usual, c)

    # ±√2 times each column of the Cholesky factor, shrunk because the estimators divide by K - 1.
    count = 4 * np.maximum(np.count_nonzero(~np.isnan(vx), axis=-1, keepdims=True), 1)
    reach = np.sqrt(2 * (count - 1) / count)
    a, b, d = np.sqrt(xx), xy / np.sqrt(xx), np.sqrt(np.maximum(yy - xy**2 / xx, 0))
    x, y = reach * np.hstack([a, -a, 0 * a, 0 * a]), reach * np.hstack([b, -b, d, -d])
    return Pairs(x, y, *(np.tile(entry, 4) for entry in (vx, vy, c)))


def _share_significant(world: World) -> Array:
    """The mean over Ω_k and λ of P(|x| > 1.96 √vx), with x ~ N(μ, λ σ² + vx)."""
    vx = world.templates.pairs(standardized=False).vx
    mean, variance = (world.mixing @ world.mean)[1:, None], world.true_moments[0][1:, None]
    bar, total = CRITICAL_Z * np.sqrt(vx), np.zeros_like(vx)
    for group in np.array_split(np.sort(world.scales), min(len(world.scales), SCALE_GROUPS)):
        sd = np.sqrt(np.median(group) * variance + vx)
        total += len(group) * (ndtr((mean - bar) / sd) + ndtr((-mean - bar) / sd))
    return mean_of_known(total / len(world.scales), -1)
