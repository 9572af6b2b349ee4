"""One metric's row of Σ, as a regression on the others with its own true effects integrated out.

Where a metric is mostly noise, a draw given its true effects would hardly move.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from proxyrank.models.gibbs.algebra import (
    assign,
    cholesky,
    column_dots,
    dot,
    inverse,
    log_det,
    matvec,
    product,
    rescaled,
    scatter,
    solve_lower,
    solve_upper,
    sum_of_logs,
    transposed,
)
from proxyrank.models.gibbs.candidates import slope_miss, slope_prior
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.draws import PROPOSALS, accept, log_prior, proposals, relaxed, step_for
from proxyrank.models.gibbs.state import Prior, Readings, State
from proxyrank.models.gibbs.streams import Stream, normal

# Keeps the variance of an unmeasured effect finite.
LEAST_PRECISION = 1e-12

# Not a literal 0, for which Numba would compile each function a second time.
NORTH_STAR: Any = np.int64(0)


class Proposals(NamedTuple):
    """Residual deviations, and their log prior. Coefficients are N(centre, sd² weight⁻¹)."""

    sd: Array
    log_prior: Array
    centre: Array
    weight: Array


@kernel
def blank_proposals(size: int, mean_precision: float) -> Proposals:
    weight = np.zeros((PROPOSALS, size, size))
    for p in range(PROPOSALS):
        weight[p, 0, 0] = mean_precision
    return Proposals(np.empty(PROPOSALS), np.empty(PROPOSALS), np.zeros((PROPOSALS, size)), weight)


@kernel
def regress(
    rng: Stream,
    rows: Array,
    coefficients: Array,
    score: Array,
    precision: Array,
    scale: Array,
    proposed: Proposals,
    keep: float,
) -> tuple[int, Array, Array]:
    """Redraw the regression of the first of `rows` on the others, and then that row itself.

    Args:
        rows: True effects. They are overwritten.
        coefficients: The present intercept and slopes.
        score, precision: The slope and curvature of the data's log likelihood in the first row.

    Returns:
        Which proposal was chosen, the intercept and slopes, and the change in the first row.
    """
    size, count = rows.shape
    present, weight, pull = rows[0].copy(), np.empty(count), np.empty(count)
    for k in range(count):
        rows[0, k], precision[k] = 1, precision[k] + LEAST_PRECISION
    chosen, best, mean, root, standard = 0, -np.inf, coefficients, rows, coefficients
    for p in range(PROPOSALS):
        variance, centre = proposed.sd[p] * proposed.sd[p], proposed.centre[p]
        density = proposed.log_prior[p] + log_det(cholesky(proposed.weight[p])) / 2
        density -= size * math.log(proposed.sd[p])
        fitted = product(centre.reshape(1, size), rows)[0]
        for k in range(count):
            residual = present[k] + score[k] / precision[k] - fitted[k]
            weight[k] = 1 / (scale[k] * variance + 1 / precision[k])
            pull[k] = weight[k] * residual
            density -= pull[k] * residual / 2
        density += sum_of_logs(weight) / 2
        factor = scatter(rows, weight)
        for i in range(size):
            for j in range(size):
                factor[i, j] += proposed.weight[p, i, j] / variance
        factor = cholesky(factor)
        shift = solve_lower(factor, matvec(rows, pull))
        density += (dot(shift, shift) - log_det(factor)) / 2
        shift = centre + solve_upper(factor, shift)
        if p == 0:
            standard = matvec(transposed(factor), coefficients - shift)
        if accept(rng, density - best) or p == 0:
            chosen, best, mean, root = p, density, shift, factor

    for i in range(size):
        standard[i] = relaxed(rng, standard[i], keep)
    coefficients = mean + solve_upper(root, standard)
    change = product(coefficients.reshape(1, size), rows)[0]
    for k in range(count):
        prior = 1 / (scale[k] * proposed.sd[chosen] * proposed.sd[chosen])
        total = prior + precision[k]
        change[k] = (prior * (change[k] - present[k]) + score[k]) / total
        change[k] += normal(rng) / math.sqrt(total)
    return chosen, coefficients, change


@kernel
def raise_true_effects(
    data: Readings, state: State, metric: int, factor: float, change: Array
) -> None:
    for k in range(len(change)):
        state.true[metric, k] += factor * change[k]
    for i in range(len(state.own)):
        for k in range(len(change)):
            state.own[i, k] -= factor * change[k] * data.direction[metric, i, k]


@kernel
def weighted_direction(data: Readings, state: State, error_precision: Array, metric: int) -> Array:
    """A metric's direction, times the precision of `own`."""
    weighted = product(error_precision, data.direction[metric])
    for i in range(len(weighted)):
        for k in range(weighted.shape[1]):
            weighted[i, k] /= state.error_variance[k]
    return weighted


@kernel
def draw_north_star(
    data: Readings, prior: Prior, state: State, error_precision: Array, rng: Stream, keep: float
) -> None:
    scalars, size = state.scalars, len(state.slope)
    sds = proposals(rng, scalars.residual_sd, step_for(len(state.scale)))
    weights = proposals(rng, scalars.north_star_weight, 1.0)
    proposed = blank_proposals(1 + size, scalars.mean_precision)
    for p in range(PROPOSALS):
        # Where the candidates explain most of the north star, the two rise and fall together.
        proposed.sd[p] = sd = sds[p] * math.pow(weights[p] / weights[0], 0.25)
        density = log_prior(prior.north_star_scale, sd * math.sqrt(1 + size / weights[p]))
        density += log_prior(prior.north_star_weight, weights[p])
        proposed.log_prior[p] = density
        centre, spread = slope_prior(prior, scalars.power, weights[p])
        weight = rescaled(inverse(spread), state.typical_sd, 1.0)
        for i in range(size):
            proposed.centre[p, 1 + i] = centre[i] * sd / state.typical_sd[i]
            for j in range(size):
                proposed.weight[p, 1 + i, 1 + j] = weight[i, j]

    present = np.empty(1 + size)
    present[0] = scalars.intercept
    assign(present[1:], state.slope)
    upward = weighted_direction(data, state, error_precision, NORTH_STAR)
    score, precision = column_dots(upward, state.own), column_dots(upward, data.direction[0])
    chosen, coefficients, change = regress(
        rng, state.true.copy(), present, score, precision, state.scale, proposed, keep
    )
    raise_true_effects(data, state, NORTH_STAR, 1.0, change)
    scalars.residual_sd, scalars.north_star_weight = proposed.sd[chosen], weights[chosen]
    assign(state.slope, coefficients[1:])
    state.mean[0] = coefficients[0] + dot(state.slope, state.mean[1:])
    cross = matvec(state.sigma_x, state.slope)
    state.scale_matrix[0, 0] = scalars.residual_sd * scalars.residual_sd + dot(cross, state.slope)
    for i in range(size):
        state.scale_matrix[0, 1 + i] = state.scale_matrix[1 + i, 0] = cross[i]
        assign(state.scale_matrix[1 + i][1:], state.sigma_x[i])


@kernel
def draw_weak_candidate(
    data: Readings,
    prior: Prior,
    state: State,
    error_precision: Array,
    rng: Stream,
    j: int,
    keep: float,
) -> None:
    """The north star's residual is integrated out too, so `draw_north_star` must follow."""
    scalars, size, count = state.scalars, len(state.slope), len(state.scale)
    order = np.empty(size, np.int64)  # this candidate, then the others
    for i in range(size):
        order[i] = j if i == 0 else i - (i <= j)
    row, expected = inverse(state.sigma_x)[j], prior.inverse[scalars.power, j]
    typical_sd = state.typical_sd.copy()
    typicals = proposals(rng, typical_sd[j], 0.5)
    ratios = proposals(rng, 1 / math.sqrt(row[j]) / typical_sd[j], 1 / math.sqrt(size + 4.0))
    centre, spread = slope_prior(prior, scalars.power, scalars.north_star_weight)
    spread = cholesky(spread)
    weight = rescaled(prior.correlation[scalars.power], typical_sd, prior.weight)
    proposed = blank_proposals(size, scalars.mean_precision)
    for p in range(PROPOSALS):
        proposed.sd[p], typical_sd[j] = typicals[p] * ratios[p], typicals[p]
        miss = solve_lower(spread, slope_miss(state, typical_sd, centre))
        density = log_prior(prior.typical_sd, typicals[p]) + math.log(typicals[p])
        density -= (size - 1 + prior.weight) * math.log(ratios[p])
        density -= (prior.weight / expected[j] / (ratios[p] * ratios[p]) + dot(miss, miss)) / 2
        proposed.log_prior[p] = density
        for a in range(1, size):
            i = order[a]
            proposed.centre[p, a] = -expected[i] / expected[j] * typicals[p] / typical_sd[i]
            for b in range(1, size):
                proposed.weight[p, a, b] = weight[i, order[b]]

    # The north star's true effect moves with the candidate's, by its slope.
    upward = weighted_direction(data, state, error_precision, NORTH_STAR)
    along = weighted_direction(data, state, error_precision, 1 + j)
    score, precision = column_dots(along, state.own), column_dots(along, data.direction[1 + j])
    up_score, up_precision = column_dots(upward, state.own), column_dots(upward, data.direction[0])
    cross, slope = column_dots(along, data.direction[0]), state.slope[j]
    fitted = product(state.slope.reshape(1, size), state.true[1:])[0]
    for k in range(count):
        residual = state.true[0, k] - scalars.intercept - fitted[k]
        both = cross[k] + slope * up_precision[k]
        total = up_precision[k] + 1 / (state.scale[k] * scalars.residual_sd * scalars.residual_sd)
        score[k] += slope * up_score[k] + both * residual
        score[k] -= both * (up_score[k] + residual * up_precision[k]) / total
        precision[k] = max(precision[k] + slope * (cross[k] + both) - both * both / total, 0.0)

    rows, present = np.empty((size, count)), np.empty(size)
    for a in range(size):
        assign(rows[a], state.true[1 + order[a]])
        present[a] = (-row[order[a]] if a else dot(row, state.mean[1:])) / row[j]
    chosen, coefficients, change = regress(
        rng, rows, present, score, precision, state.scale, proposed, keep
    )
    raise_true_effects(data, state, 1 + j, 1.0, change)
    raise_true_effects(data, state, NORTH_STAR, slope, change)
    slopes = np.zeros(size)
    for a in range(1, size):
        slopes[order[a]] = coefficients[a]
    state.typical_sd[j] = typicals[chosen]
    state.mean[1 + j] = coefficients[0] + dot(slopes, state.mean[1:])
    covariances = matvec(state.sigma_x, slopes)
    for i in range(size):
        state.sigma_x[i, j] = state.sigma_x[j, i] = covariances[i]
    state.sigma_x[j, j] = proposed.sd[chosen] * proposed.sd[chosen] + dot(covariances, slopes)
