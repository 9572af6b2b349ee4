"""Bivariate random-effects meta-analysis by REML: (x_k, y_k) ~ N(μ, Σ + Ω_k), with Ω_k known.

Σ is written as S², with S symmetric. That needs no constraints, and a fit with ρ = ±1 or Σ = 0 is
an ordinary minimum, which Newton's method reaches as fast as any other.
"""

from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.restricted_likelihood import deviance
from proxyrank.estimators.sample import Sample, kernel
from proxyrank.estimators.score import Faults, Undefined
from proxyrank.estimators.total_covariance import variance_faults
from proxyrank.estimators.whitening import Weighted, lowest_of_each

# An orthonormal basis of the symmetric matrices.
BASIS = np.array([[[1, 0], [0, 0]], [[0, 0.5**0.5], [0.5**0.5, 0]], [[0, 0], [0, 1]]])
_PRODUCTS = np.einsum("iab,jbc->ijac", BASIS, BASIS)

# The search ends with a step that promises to lower the deviance by less than this.
LAST_GAIN = 1e-8
# A true-effect variance below this share of the observed variance is zero.
ZERO = 1e-11
MAX_STEPS = 200


def _line(degrees: float, length: float) -> Array:
    direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return length * np.outer(direction, direction) + 0.02 * np.eye(2)


# Rival peaks are mostly singular Σ that point in different directions, and they grow rare as
# experiments are added. A problem gets this many starts divided by its number of experiments.
START_BUDGET, FEWEST_STARTS = 600, 3
STARTS = np.array(
    [*(_line(a, 0.8) for a in (0, 120, 60)), np.eye(2), *(_line(a, 0.25) for a in (90, 0, 135, 45))]
)


class RandomEffects(NamedTuple):
    """The REML estimate of Σ for each problem."""

    xx: Array
    xy: Array
    yy: Array
    singular: Array
    converged: Array


@kernel(needs_covariance=True)
def re_rho(s: Sample) -> tuple[Array, Faults]:
    """Σ_xy / (σ_x σ_y) at the REML estimate of Σ. It is exactly ±1 where that is singular."""
    fit = random_effects(s)
    rho = np.where(fit.singular, np.sign(fit.xy), fit.xy / np.sqrt(fit.xx * fit.yy))
    failed = {Undefined.NOT_CONVERGED: ~fit.converged}
    return rho, failed | variance_faults(fit.xx == 0, fit.yy == 0)


def random_effects(s: Sample) -> RandomEffects:
    """Maximise the restricted likelihood, from several starts because it can have several peaks."""
    weighted = Weighted.of(s)
    typical = weighted.mean_squares() + weighted.mean_errors()
    white, back = weighted.whitened(typical)
    problem, start = _starts(white)
    root, value, converged = _minimise(white, problem, start)
    best = lowest_of_each(problem, value)

    spread, axes = np.linalg.eigh(root[best])
    spread[spread**2 < ZERO] = 0
    factor = back @ axes * spread[:, None]
    sigma = factor @ factor.mT
    xx, yy = (np.where(sigma[:, i, i] < ZERO * typical[:, i, i], 0, sigma[:, i, i]) for i in (0, 1))
    return RandomEffects(xx, sigma[:, 0, 1], yy, (spread == 0).any(-1), converged[best])


def _starts(s: Weighted) -> tuple[Array, Array]:
    """Each start's problem and S: the moment estimate, then as many of `STARTS` as it needs."""
    variance, axes = np.linalg.eigh(s.mean_squares() - s.mean_errors())
    moments = axes * np.sqrt(np.maximum(variance, 0.02))[:, None] @ axes.mT
    wanted = np.maximum(START_BUDGET // np.count_nonzero(s.present, axis=-1), FEWEST_STARTS)
    problem, which = np.nonzero(np.arange(1 + len(STARTS)) < wanted[:, None])
    return problem, np.where(which[:, None, None] == 0, moments[problem], STARTS[which - 1])


def _minimise(s: Weighted, problem: Array, start: Array) -> tuple[Array, Array, Array]:
    """Damped Newton steps from each start: the root S, its deviance, and whether it settled."""
    root, step = start.copy(), np.zeros_like(start)
    value, converged = np.full(len(root), np.inf), np.zeros(len(root), bool)
    active = np.arange(len(root))
    for _ in range(MAX_STEPS):
        trial = root[active] + step[active]
        reached, onward, gain = _newton(s, problem[active], trial)
        better = reached <= value[active] + LAST_GAIN
        moved = active[better]
        step[active] /= 4
        root[moved], value[moved], step[moved] = trial[better], reached[better], onward[better]
        converged[moved] = gain[better] < LAST_GAIN
        active = active[~converged[active]]
        if not len(active):
            break
    return root + step * converged[:, None, None], value, converged


def _newton(s: Weighted, problem: Array, root: Array) -> tuple[Array, Array, Array]:
    """The deviance at Σ = S², a step downhill in S, and the gain that the step promises."""
    last = np.ascontiguousarray(root.transpose(1, 2, 0))
    half = np.einsum("iab,bcn->iacn", BASIS, last)
    along = half + half.swapaxes(1, 2)
    value, by_sigma, hessian = deviance(s, problem, np.einsum("abn,bcn->acn", last, last), along)
    gradient = np.einsum("iabn,abn->ni", along, by_sigma)
    hessian += 2 * np.einsum("ijab,abn->ijn", _PRODUCTS, by_sigma)
    broken = ~np.isfinite(value + hessian.sum((0, 1)))
    value[broken], hessian[..., broken] = np.nan, np.eye(3)[..., None]

    curvature, axes = np.linalg.eigh(hessian.transpose(2, 0, 1))
    slope = np.einsum("ni,nij->nj", gradient, axes)
    length = np.abs(slope / curvature)
    # Where the surface curves down, go far enough to leave a saddle.
    length = np.where(curvature < 0, np.maximum(length, np.sqrt(0.1 / np.abs(curvature))), length)
    length = np.fmin(length, 0.1 + 0.5 * np.linalg.norm(root, axis=(1, 2))[:, None])
    gain = (length * np.abs(slope) - curvature * length**2 / 2).sum(-1)
    step = np.einsum("nij,nj->ni", axes, -np.copysign(length, slope)) @ BASIS.reshape(3, 4)
    return value, step.reshape(-1, 2, 2), gain
