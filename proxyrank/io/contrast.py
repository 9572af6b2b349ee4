"""From two arms' moments to effects and their sampling covariance Ω."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array, Cause, Fault
from proxyrank.archive.arms import POOL_BELOW

MIN_UNITS = 4  # an arm with fewer is left out
MIN_BASELINE = 5  # standard errors between zero and the control mean of a relative lift


class Arm(NamedTuple):
    """One arm's moments, with any leading batch axes.

    A metric's mean is Σ total_u / Σ weight_u over the randomised units u. The weight is the
    number of the unit's rows that have the metric; 0 if it is missing. With the residuals
    d_u = total_u - mean × weight_u, the scatter is Σ d_u d_u'. It is positive semi-definite
    whatever is missing, and scatter_ij / (weight_i weight_j) estimates the covariance of the two
    means as they were computed, each over its own units.
    """

    units: Array  # (..., metric): how many have the metric
    weight: Array  # (..., metric)
    mean: Array  # (..., metric)
    scatter: Array  # (..., metric, metric)

    @property
    def sd(self) -> Array:
        """The standard deviation between units: √n times the standard error of the mean."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return (
                np.sqrt(_diagonal(self.scatter) / (self.units - 1)) * self.units / abs(self.weight)
            )

    def with_ratios(self, ratios: Mapping[int, int]) -> "Arm":
        """Divide metrics by others that are measured on the same rows.

        By the delta method, a/b has the residuals d_a - (a/b) d_b.
        """
        if not ratios:
            return self
        top, bottom = list(ratios), list(ratios.values())
        mean, weight = self.mean.copy(), self.weight.copy()
        divisor = np.where(mean[..., bottom] == 0, np.nan, mean[..., bottom])
        mean[..., top] /= divisor
        weight[..., top] *= divisor
        jacobian = _identity_like(self.scatter)
        jacobian[..., top, bottom] = -np.nan_to_num(mean[..., top])
        return Arm(self.units, weight, mean, _transform(jacobian, self.scatter))


class Contrast(NamedTuple):
    """Treatment against control. `faults` marks the cells that cannot be used."""

    effect: Array  # (..., metric)
    covariance: Array  # (..., metric, metric)
    faults: dict[Fault, Array]
    control_share: Array  # (..., metric): of the variance


def compare(
    treatment: Arm,
    control: Arm,
    *,
    min_units: int = MIN_UNITS,
    covariates: Mapping[int, int] | None = None,
    relative: bool = False,
) -> Contrast:
    """Differences in means, or relative lifts, with Ω. Small arms pool their variances.

    `covariates` maps a metric's position to that of its pre-experiment covariate (CUPED).
    """
    arms = (treatment, control)
    fewest = np.minimum(treatment.units, control.units)
    small = fewest < POOL_BELOW

    @cache
    def contrast(pool: bool) -> Contrast:
        return _contrast(arms, _covariances_of_means(arms, pool), covariates or {}, relative)

    with np.errstate(invalid="ignore", divide="ignore"):
        own, pooled = contrast(small.all()), contrast(small.any())  # often one and the same
        covariance = own.covariance
        if own is not pooled:
            # Each metric takes the variance that suits its own count. The sampling-error
            # correlations all come from one of the two matrices, which keeps Ω semi-definite.
            variance = np.where(small, _diagonal(pooled.covariance), _diagonal(covariance))
            base = np.where(np.expand_dims(small.all(-1), (-2, -1)), pooled.covariance, covariance)
            covariance = _scaled(base, np.sqrt(variance / _diagonal(base)))
    faults = {
        Fault(
            f"an arm has fewer than {min_units} units with this metric", Cause.TOO_FEW_UNITS
        ): fewest < min_units,
        Fault("an arm has no mean, or a denominator of zero", Cause.UNDEFINED): np.isnan(
            treatment.mean + control.mean
        ),
    } | {why: np.where(small, pooled.faults[why], own.faults[why]) for why in own.faults}
    usable = np.ones_like(small)
    for fault, cells in faults.items():
        faults[fault] = cells & usable
        usable &= ~cells
    effect = np.where(usable, np.where(small, pooled.effect, own.effect), np.nan)
    return Contrast(
        effect, covariance, faults, np.where(small, pooled.control_share, own.control_share)
    )


def _covariances_of_means(arms: tuple[Arm, Arm], pool: bool) -> list[Array]:
    """Per arm, n s² / weight², which is s² / n for plain units; s² is its own or pooled."""
    scatters = [arm.scatter for arm in arms]
    freedoms = [arm.units - 1 for arm in arms]
    if pool:
        scatters, freedoms = [scatters[0] + scatters[1]] * 2, [freedoms[0] + freedoms[1]] * 2
    return [
        _scaled(scatter, np.sqrt(arm.units / freedom) / arm.weight)
        for arm, scatter, freedom in zip(arms, scatters, freedoms, strict=True)
    ]


def _contrast(
    arms: tuple[Arm, Arm], covariances: list[Array], covariates: Mapping[int, int], relative: bool
) -> Contrast:
    """Δ = treatment - control; CUPED takes Δ_y - θ Δ_x; a relative lift divides by |control|."""
    (treatment, control), (v_treatment, v_control) = arms, covariances
    effect = np.nan_to_num(treatment.mean - control.mean)
    if not covariates and not relative:
        v = v_treatment + v_control
        return Contrast(effect, v, {}, _diagonal(v_control) / _diagonal(v))
    jacobian, inflation = _identity_like(v_control), np.ones_like(effect)
    if covariates:
        y, x = list(covariates), list(covariates.values())
        v = v_treatment + v_control
        freedom = (treatment.units + control.units)[..., y] - 2
        helps = (
            (v[..., x, x] > 0) & (freedom > 1) & np.isfinite(treatment.mean + control.mean)[..., x]
        )
        helps &= np.minimum(treatment.units, control.units)[..., x] >= MIN_UNITS
        theta = np.where(helps, v[..., y, x] / v[..., x, x], 0)
        jacobian[..., y, x] = -theta
        # The price of estimating θ, as in the analysis of covariance.
        imbalance = effect[..., x] ** 2 / v[..., x, x]
        inflation[..., y] = np.where(helps, (freedom + imbalance) / (freedom - 1), 1)
        effect[..., y] -= theta * effect[..., x]
    by_treatment, by_control, faults = jacobian, -jacobian, {}
    if relative:
        baseline = np.abs(control.mean)
        near_zero = baseline <= MIN_BASELINE * np.sqrt(_diagonal(v_control))
        reason = f"the control mean is within {MIN_BASELINE} standard errors of zero"
        faults[Fault(f"{reason}: a relative lift is undefined", Cause.UNDEFINED)] = near_zero
        effect = effect / baseline
        by_baseline = _identity_like(jacobian) * (effect / control.mean)[..., None]
        by_treatment = _finite(jacobian / baseline[..., None])
        by_control = -by_treatment - _finite(by_baseline)
    from_control = _transform(by_control, v_control)
    covariance = _transform(by_treatment, v_treatment) + from_control
    share = _diagonal(from_control) / _diagonal(covariance)
    return Contrast(effect, _scaled(covariance, np.sqrt(inflation)), faults, share)


def _transform(jacobian: Array, matrix: Array) -> Array:
    """J V J', in which a variance that cancels down to rounding error is exactly zero."""
    result = jacobian @ matrix @ np.swapaxes(jacobian, -1, -2)
    uncancelled = (jacobian**2 @ _diagonal(matrix)[..., None])[..., 0]
    return _scaled(result, _diagonal(result) > 1e-13 * uncancelled)


def _scaled(matrix: Array, factors: Array) -> Array:
    factors = _finite(factors)
    scaled = factors[..., :, None] * factors[..., None, :].astype(float)
    scaled *= matrix
    return scaled


def _finite(values: Array) -> Array:
    """Zero where undefined, so that an unusable metric spoils no other. `faults` names it."""
    return np.where(np.isfinite(values), values, 0)


def _diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def _identity_like(matrix: Array) -> Array:
    return np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape).copy()
