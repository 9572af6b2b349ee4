"""A new experiment's true north-star effect, given its readings.

Write τ_x = μ + G z, with GG' = Σ and axes that make G'Ω⁻¹G = diag(p). With d = x - μ, and given λ:

    z_a | x ~ N(s_a u_a, s_a),    s_a = λ / (1 + λ p_a),    u = G'Ω⁻¹d
    E(τ_y | x)   = α + β'm,    m = G E(z | x)
    Var(τ_y | x) = λσ² + Σ_a s_a G_a' E(ββ') G_a + (1, m)' Cov(α, β) (1, m)

A reading y of the north star shares error with x. With h = Ω⁻¹c, what is left of it,
y - h'd = τ_y - h'G z + η, has an error η of its own, with variance vy - c'h.
λ is summed over a grid, each point weighted by how well it accounts for the readings.
"""

from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.mixture import Mixture
from proxyrank.decisions.readings import Readings
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks


class _Joint(NamedTuple):
    """τ_y and the error y - τ_y given x, in each component: arrays (experiment, λ)."""

    log_weight: Array
    centre: Array
    variance: Array
    error_mean: Array
    error_variance: Array
    covariance: Array

    @property
    def reading(self) -> Mixture:
        total = self.variance + 2 * self.covariance + self.error_variance
        return Mixture(self.log_weight, self.centre + self.error_mean, total)


def north_star_effect(model: EffectModel, readings: Readings, correlation: Array) -> Mixture:
    """The distribution of τ_y. `correlation` is from `Readings.completed`."""
    joint, seen = _given_candidates(model, readings, correlation), readings.seen[:, :1]
    _, expected, total = joint.reading
    surprise = np.nan_to_num(readings.effect[:, :1]) - expected
    left = (joint.variance * joint.error_variance - joint.covariance**2) / total
    return Mixture(
        joint.log_weight - seen * (surprise**2 / total + np.log(total)) / 2,
        joint.centre + seen * (joint.variance + joint.covariance) / total * surprise,
        np.where(seen, left, joint.variance),
    )


def north_star_reading(model: EffectModel, readings: Readings, correlation: Array) -> Mixture:
    """The distribution of the measured north star, given the candidates' readings."""
    return _given_candidates(model, readings, correlation).reading


def _given_candidates(model: EffectModel, readings: Readings, correlation: Array) -> _Joint:
    root, (scale, log_prior) = np.linalg.cholesky(model.covariance), model.scale_prior()
    d, loadings = _whitened(model, readings)
    inverse = np.linalg.inv(correlation[:, 1:, 1:])
    precision, axes = np.linalg.eigh(loadings.mT @ inverse @ loadings)
    loadings, g = loadings @ axes, root @ axes
    u = np.vecmat(np.matvec(inverse, d), loadings)

    # Axes from here on: experiment, λ, then axis or metric.
    growth = 1 + scale[:, None] * np.maximum(precision, 0)[:, None]
    s = scale[:, None] / growth
    z = s * u[:, None]
    log_weight = log_prior + (np.matvec(z, u) - np.log(growth).sum(-1)) / 2
    design = np.concatenate([np.ones_like(z[..., :1]), z @ g.mT], axis=-1)
    centre = design @ model.coefficients
    variance = (
        scale * model.residual_variance
        + np.matvec(s, (g * (model.slope_moments @ g)).sum(1))
        + np.vecdot(design @ model.coefficient_covariance, design)
    )

    sd, r = np.where(readings.seen[:, :1], readings.sd[:, :1], 0), correlation[:, 0, 1:]
    h = np.matvec(inverse, r)
    carried = sd * np.vecmat(h, loadings)  # h'G
    own = sd**2 * (correlation[:, 0, :1] - np.vecdot(r, h)[:, None])  # Var η
    return _Joint(
        log_weight,
        centre,
        variance,
        error_mean=sd * np.vecdot(h, d)[:, None] - np.matvec(z, carried),
        error_variance=np.matvec(s, carried**2) + own,
        covariance=-np.matvec(s, carried * (model.slope @ g)),
    )


def distance(model: EffectModel, readings: Readings, usual: Array) -> Array:
    """√(d'(Σ + Ω)⁻¹d), at the `usual` error correlations: how odd the effects are together."""
    squares = np.empty(len(readings.effect))
    for rows in blocks(len(squares), usual.size, MEMORY_CELLS):
        part = readings.take(rows)
        d, loadings = _whitened(model, part)
        total = loadings @ loadings.mT + part.among_seen(usual)[:, 1:, 1:]
        squares[rows] = np.vecdot(d, np.linalg.solve(total, d[..., None])[..., 0])
    return np.sqrt(squares)


def _whitened(model: EffectModel, readings: Readings) -> tuple[Array, Array]:
    """d and a root of Σ, in each experiment's own standard errors; zero where unmeasured."""
    weight = np.nan_to_num(1 / readings.sd[:, 1:])
    deviation = np.nan_to_num(readings.effect[:, 1:] - model.mean)
    return weight * deviation, weight[..., None] * np.linalg.cholesky(model.covariance)
