"""A new experiment's true north-star effect, given its readings.

Write τ_x = μ + G z, with GG' = Σ and axes that make G'Ω⁻¹G = diag(p). With d = x - μ, and given λ:

    z_a | x ~ N(s_a u_a, s_a),    s_a = λ / (1 + λ p_a),    u = G'Ω⁻¹d
    E(τ_y | x)   = α + β'm,    m = G E(z | x)
    Var(τ_y | x) = λσ² + Σ_a s_a G_a' E(ββ') G_a + (1, m)' Cov(α, β) (1, m)

A reading y of the north star shares error with x. With h = Ω⁻¹c, what is left of it,
y - h'd = τ_y - h'G z + η, has an error η of its own, with variance vy - c'h.
λ is summed over a grid, each point weighted by how well it accounts for the readings.
"""

import numpy as np

from proxyrank.archive import Array
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.mixture import Mixture
from proxyrank.decisions.readings import Readings
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks


def north_star_effect(model: EffectModel, readings: Readings, correlation: Array) -> Mixture:
    """The distribution of τ_y. `correlation` is from `Readings.completed`."""
    root, (scale, log_prior) = np.linalg.cholesky(model.covariance), model.scale_prior()
    d, loadings = _whitened(model, readings)
    inverse = np.linalg.inv(correlation[:, 1:, 1:])
    precision, axes = np.linalg.eigh(loadings.mT @ inverse @ loadings)
    loadings, g = loadings @ axes, root @ axes
    u = np.vecmat(np.matvec(inverse, d), loadings)[:, None]

    # Axes from here on: experiment, λ, then axis or metric.
    growth = 1 + scale[:, None] * np.maximum(precision, 0)[:, None]
    s = scale[:, None] / growth
    z = s * u
    log_weight = log_prior + (z * u - np.log(growth)).sum(-1) / 2
    design = np.concatenate([np.ones_like(z[..., :1]), z @ g.mT], axis=-1)
    centre = design @ model.coefficients
    variance = (
        scale * model.residual_variance
        + np.matvec(s, (g * (model.slope_moments @ g)).sum(1))
        + np.vecdot(design @ model.coefficient_covariance, design)
    )

    seen = readings.seen[:, :1]
    y, sd = np.nan_to_num(readings.effect[:, :1]), np.where(seen, readings.sd[:, :1], 0)
    r = correlation[:, 0, 1:]
    h = np.matvec(inverse, r)
    carried = sd * np.vecmat(h, loadings)  # h'G
    own = sd**2 * (correlation[:, 0, :1] - np.vecdot(r, h)[:, None])  # Var η
    surprise = y - sd * np.vecdot(h, d)[:, None] - centre + np.matvec(z, carried)
    shared = np.matvec(s, carried * (model.slope @ g))
    error = np.matvec(s, carried**2) + own
    total = variance - 2 * shared + error
    return Mixture(
        log_weight - seen * (surprise**2 / total + np.log(total)) / 2,
        centre + seen * (variance - shared) / total * surprise,
        np.where(seen, (variance * error - shared**2) / total, variance),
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
