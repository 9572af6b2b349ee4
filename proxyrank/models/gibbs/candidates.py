"""The steps for the candidates' mean and covariance Σ_x, and for the prior that they teach."""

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
    scatter,
    solve_lower,
)
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.draws import (
    PROPOSALS,
    accept,
    inverse_wishart,
    log_prior,
)
from proxyrank.models.gibbs.effects import shifted
from proxyrank.models.gibbs.state import Prior, State
from proxyrank.models.gibbs.streams import Stream, normal

# In points of the grid.
POWER_STEP = 4


@kernel
def slope_prior(prior: Prior, power: int, weight: float) -> tuple[Array, Array]:
    """`expectations.slope_prior`, at a point of the grid."""
    centre = prior.slope_centre[power].copy()
    gain = 1 + len(centre) / weight
    for i in range(len(centre)):
        centre[i] *= math.sqrt(gain)
    return centre, combined(1 / weight, prior.inverse[power], gain, prior.slope_trust[power])


@kernel
def slope_miss(state: State, typical_sd: Array, centre: Array) -> Array:
    """The north star's standardised slopes, less their prior mean."""
    miss = np.empty(len(centre))
    for i in range(len(centre)):
        miss[i] = state.slope[i] * typical_sd[i] / state.scalars.residual_sd - centre[i]
    return miss


@kernel
def slope_log_density(prior: Prior, state: State, power: int, typical_sd: Array) -> float:
    """The log prior density of the north star's standardised slopes, up to a constant."""
    centre, spread = slope_prior(prior, power, state.scalars.north_star_weight)
    root = cholesky(spread)
    miss = solve_lower(root, slope_miss(state, typical_sd, centre))
    return -(dot(miss, miss) + log_det(root)) / 2


@kernel
def draw_candidates(prior: Prior, state: State, rng: Stream, keep: float) -> None:
    """The prior's power with Σ_x and μ_x integrated out, then those two."""
    scalars, true, precision = state.scalars, state.true[1:], 1 / state.scale
    size, count = true.shape
    total, mean = scalars.mean_precision, matvec(true, precision)
    for k in range(count):
        total += precision[k]
    for i in range(size):
        mean[i] /= total
    observed = scatter(shifted(true, -1.0, mean), precision)
    for i in range(size):
        for j in range(size):
            observed[i, j] += scalars.mean_precision * mean[i] * mean[j]

    first_power, first_sd, df = scalars.power, state.typical_sd.copy(), size - 1 + prior.weight
    best, first_root, root, offset = -np.inf, observed, observed, round(POWER_STEP * normal(rng))
    for p in range(PROPOSALS):
        power = first_power + offset + round(POWER_STEP * normal(rng)) if p else first_power
        if not 0 <= power < len(prior.log_density):
            continue
        density, sd = prior.log_density[power], np.empty(size)
        # The data fix each candidate's variance given the others, so `typical_sd` moves to keep it.
        for i in range(size):
            given_others = prior.inverse[power, i, i] / prior.inverse[first_power, i, i]
            sd[i] = first_sd[i] * math.sqrt(given_others)
            density += log_prior(prior.typical_sd, sd[i]) + math.log(sd[i])
        matrix = rescaled(prior.correlation[power], sd, prior.weight)
        proposed = cholesky(combined(1.0, matrix, 1.0, observed))
        density += (df * log_det(cholesky(matrix)) - (df + count) * log_det(proposed)) / 2
        density += slope_log_density(prior, state, power, sd)
        first_root = first_root if p else proposed
        if accept(rng, density - best):
            best, root, scalars.power = density, proposed, power
            assign(state.typical_sd, sd)

    assign(state.sigma_x, inverse_wishart(rng, df + count, root, state.sigma_x, first_root, keep))
    scalars.intercept = state.mean[0] - dot(state.slope, state.mean[1:])
    noise = np.empty(size)
    for i in range(size):
        noise[i] = normal(rng) / math.sqrt(total)
    noise = matvec(cholesky(state.sigma_x), noise)
    for i in range(size):
        state.mean[1 + i] = mean[i] + noise[i]


@kernel
def draw_typical_sd(prior: Prior, state: State, rng: Stream) -> None:
    """Its density is Π d^(weight + size) exp(linear'd - d'quadratic d / 2), times its prior.

    The steps are Metropolis's: for each candidate in turn, and then for all together.
    """
    scalars, sd, size = state.scalars, state.typical_sd, len(state.typical_sd)
    centre, spread = slope_prior(prior, scalars.power, scalars.north_star_weight)
    quadratic, precision = inverse(state.sigma_x), inverse(spread)
    slope, linear = state.slope / scalars.residual_sd, matvec(precision, centre)
    for i in range(size):
        linear[i] *= slope[i]
        for j in range(size):
            quadratic[i, j] *= prior.weight * prior.correlation[scalars.power, i, j]
            quadratic[i, j] += slope[i] * slope[j] * precision[i, j]
    power = prior.weight + size
    for _ in range(3):
        for i in range(size):
            walk = 1.2 * normal(rng) / math.sqrt(power)
            change = sd[i] * (math.exp(walk) - 1)
            gain = change * (linear[i] - dot(quadratic[i], sd) - change * quadratic[i, i] / 2)
            gain += log_prior(prior.typical_sd, sd[i] + change) - log_prior(prior.typical_sd, sd[i])
            if accept(rng, power * walk + gain):
                sd[i] += change
        walk = 1.7 * normal(rng) / math.sqrt(power * size)
        factor = math.exp(walk)
        gain = (factor - 1) * (dot(linear, sd) - (factor + 1) * dot(sd, matvec(quadratic, sd)) / 2)
        for i in range(size):
            gain += log_prior(prior.typical_sd, factor * sd[i]) - log_prior(prior.typical_sd, sd[i])
        if accept(rng, power * size * walk + gain):
            for i in range(size):
                sd[i] *= factor
