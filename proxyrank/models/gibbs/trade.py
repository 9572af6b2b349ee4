"""With variances only: a step that trades the north star's true for sampling-error correlation.

The data may fix only their sum. Draws of each given the true effects then hardly move, so this
Metropolis step has the true effects integrated out.
"""

import math

import numpy as np

from proxyrank.models.gibbs.algebra import (
    assign,
    cholesky,
    combined,
    dot,
    inverse,
    log_det,
    matvec,
    rescaled,
    solve_upper,
)
from proxyrank.models.gibbs.candidates import slope_log_density
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.draws import PROPOSALS, accept, log_prior
from proxyrank.models.gibbs.effects import solve_each, total_roots, unexplained
from proxyrank.models.gibbs.state import Prior, Readings, State
from proxyrank.models.gibbs.streams import Stream, normal, uniform


@kernel
def trade_correlations(data: Readings, prior: Prior, state: State, rng: Stream) -> bool:
    """Returns whether anything moved. If so, the true effects must be drawn afresh."""
    size, count = len(state.slope), len(state.scale)
    sigma, sd, rate = state.scale_matrix, data.unknown_sd, np.empty(size)
    errors = np.empty((size, size))
    for j in range(size):
        # The change in Σ_0j that best offsets a unit change in P_0j, by weighted least squares.
        both, own = 0.0, 0.0
        for k in range(count):
            weight = state.scale[k] / (state.scale[k] * sigma[0, 0] + sd[0, k] * sd[0, k])
            weight /= state.scale[k] * sigma[1 + j, 1 + j] + sd[1 + j, k] * sd[1 + j, k]
            both, own = both + weight * sd[0, k] * sd[1 + j, k], own + weight * state.scale[k]
        rate[j] = both / own
        assign(errors[j], state.error_correlation[1 + j][1:])
    # Steps take the shape of the region in which both matrices stay positive definite.
    precision = inverse(state.sigma_x)
    root = cholesky(combined(1.0, rescaled(precision, rate, 1 / sigma[0, 0]), 1.0, inverse(errors)))

    density, moved, step = log_density(data, prior, state), False, np.empty(size)
    for _ in range(PROPOSALS - 1):
        slope, residual_sd = state.slope.copy(), state.scalars.residual_sd
        length = math.exp(-3 * uniform(rng)) / math.sqrt(size)
        for j in range(size):
            step[j] = length * normal(rng)
        step = solve_upper(root, step)
        trade(state, step, rate, 1.0)
        assign(state.slope, matvec(precision, sigma[0][1:]))
        state.scalars.residual_sd = math.sqrt(sigma[0, 0] - dot(state.slope, sigma[0][1:]))
        proposed = log_density(data, prior, state)
        if accept(rng, proposed - density):
            density, moved = proposed, True
        else:
            trade(state, step, rate, -1.0)
            assign(state.slope, slope)
            state.scalars.residual_sd = residual_sd
    return moved


@kernel
def trade(state: State, step: Array, rate: Array, sign: float) -> None:
    """Raise the first row of P by sign · step, and lower that of Σ to match."""
    errors, sigma = state.error_correlation, state.scale_matrix
    for j in range(len(step)):
        errors[0, 1 + j] = errors[1 + j, 0] = errors[0, 1 + j] + sign * step[j]
        sigma[0, 1 + j] = sigma[1 + j, 0] = sigma[0, 1 + j] - sign * step[j] * rate[j]


@kernel
def log_density(data: Readings, prior: Prior, state: State) -> float:
    """The terms of the log posterior that depend on the first rows of Σ and P."""
    scalars, size, sd = state.scalars, len(state.slope), state.scalars.residual_sd
    intercept = (state.mean[0] - dot(state.slope, state.mean[1:])) / sd
    twice = scalars.mean_precision * intercept * intercept
    twice += prior.error_power * log_det(cholesky(state.error_correlation))
    twice += dot(inverse(state.error_correlation).ravel(), prior.error_scatter.ravel())
    scale = sd * math.sqrt(1 + size / scalars.north_star_weight)
    density = log_prior(prior.north_star_scale, scale) - (size + 3) * math.log(sd) - twice / 2
    density += slope_log_density(prior, state, scalars.power, state.typical_sd)
    if math.isnan(density):
        return -np.inf
    roots, gap = total_roots(data, state), unexplained(data, state.mean, state.shared)
    pull = gap.copy()
    solve_each(roots, pull)
    for k in range(gap.shape[1]):
        volume = 1.0
        for i in range(1 + size):
            volume *= roots[i, i, k] * math.sqrt(1 + data.unmeasured[i, k])
        density += math.log(volume)
    return density - dot(gap.ravel(), pull.ravel()) / 2
