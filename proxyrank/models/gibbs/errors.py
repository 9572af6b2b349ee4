"""The steps for what is not known of Ω_k, and for the errors of shared controls."""

import math

import numpy as np

from proxyrank.models.gibbs.algebra import (
    cholesky,
    column_dots,
    dot,
    inverse,
    matvec,
    product,
    scatter,
)
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.draws import accept, normals
from proxyrank.models.gibbs.state import Prior, Readings, State
from proxyrank.models.gibbs.streams import Stream, chi_square, normal, uniform


@kernel
def draw_errors(data: Readings, prior: Prior, state: State, rng: Stream) -> None:
    """Draw whatever is not known of the errors' distribution, given the errors."""
    size, count = state.own.shape
    controls = draw_controls(data, state, rng)
    if data.estimated:
        squares = column_dots(product(inverse(state.error_correlation), state.own), state.own)
        for k in range(count):
            df = data.error_df[k]
            if df < np.inf:
                total = df * data.own_share[k] + squares[k]
                state.error_variance[k] = total / chi_square(rng, df + size)
    if not data.unknown:
        return

    first, block = size - data.unknown, np.empty((data.unknown, data.unknown))
    observed = scatter(state.own[first:], 1 / state.error_variance)
    for i in range(data.unknown):
        for j in range(data.unknown):
            observed[i, j] += dot(controls[first + i], controls[first + j])
            observed[i, j] += prior.error_scatter[i, j]
            block[i, j] = state.error_correlation[first + i, first + j]
    rows = float(count + data.controls)
    correlation_step(
        rng, block, observed, rows + max(prior.error_power, 0.0), rows + prior.error_power
    )
    for i in range(data.unknown):
        for j in range(data.unknown):
            state.error_correlation[first + i, first + j] = block[i, j]


@kernel
def draw_controls(data: Readings, state: State, rng: Stream) -> Array:
    """Split each error anew into `shared` and `own`. Returns each shared control's errors."""
    size, count = state.own.shape
    precision, total = np.zeros(data.controls), np.zeros((size, data.controls))
    if not data.controls:
        return total
    for k in range(count):
        c = data.control[k]
        if c >= 0:
            share = 1 - data.own_share[k]
            precision[c] += share / state.error_variance[k]
            for i in range(size):
                state.own[i, k] += state.shared[i, k]
                total[i, c] += math.sqrt(share) / state.error_variance[k] * state.own[i, k]
    sd = np.empty(data.controls)
    for c in range(data.controls):
        sd[c] = 1 / math.sqrt(1 + precision[c])
    controls = product(cholesky(state.error_correlation), normals(rng, sd, size))
    for i in range(size):
        for c in range(data.controls):
            controls[i, c] += total[i, c] * sd[c] * sd[c]
        for k in range(count):
            c = data.control[k]
            if c >= 0:
                state.shared[i, k] = math.sqrt(1 - data.own_share[k]) * controls[i, c]
                state.own[i, k] -= state.shared[i, k]
    return controls


@kernel
def correlation_step(
    rng: Stream, matrix: Array, observed: Array, count: float, power: float
) -> None:
    """Update a correlation matrix P, whose density is |P|^(-power / 2) exp(-tr(P⁻¹ observed) / 2).

    Each row in turn is a regression on the others, with slopes g and residual variance 1 - g'Pg.
    The proposal is Crank and Nicolson's (Cotter and others 2013), about the normal distribution
    that least squares on the `count` observed rows gives g. That would stick in the tails, so one
    in three is a random walk of the same shape.
    """
    size, ridged = len(matrix), observed.copy()
    for i in range(size):
        ridged[i, i] += 0.1  # there may be fewer rows than metrics
    spread, precision = inverse(ridged), inverse(matrix)
    root, both = cholesky(spread), np.empty((2, size))
    for j in range(size):
        # A row is held as (1, -g), with the 1 in place j. Times the errors, it gives a residual.
        fitted, residual = spread[j] / spread[j, j], 1 / spread[j, j] / count
        noise = np.empty(size)
        for i in range(size):
            noise[i] = math.sqrt(residual) * normal(rng)
        noise = matvec(root, noise)

        # Least squares also estimates the residual variance, which is nearly linear in g.
        gradient = matvec(matrix, fitted)
        for i in range(size):
            gradient[i] = 0 if i == j else -2 * (gradient[i] - matrix[i, j])
        gap = residual * (1 + size / count) - residual_variance(matrix, fitted, j)
        tolerance, along = 2 * residual * residual / count, matvec(spread, gradient)
        along_j, noise_j = along[j], noise[j]
        for i in range(size):
            along[i] = residual * (along[i] - along_j * fitted[i])
            noise[i] -= noise_j * fitted[i]
        total = tolerance + dot(gradient, along)
        stray = dot(gradient, noise) + math.sqrt(tolerance) * normal(rng)
        walks, keep = uniform(rng) < 1 / 3, uniform(rng)
        step = math.exp(normal(rng)) * 2 / math.sqrt(size) if walks else math.sqrt(1 - keep * keep)
        for i in range(size):
            both[0, i] = precision[j, i] / precision[j, j]
            centre = both[0, i] if walks else fitted[i] + along[i] * gap / total
            both[1, i] = centre + keep * (both[0, i] - centre)
            both[1, i] += step * (noise[i] - along[i] * stray / total)
        both[1, j] = 1

        log_ratio, variance = 0.0, 1.0
        for new in range(2):
            row, sign = both[new], 2 * new - 1
            variance = residual_variance(matrix, row, j)
            squares = dot(row, matvec(observed, row))
            miss = dot(gradient, row) - dot(gradient, fitted) - gap
            proposal = (squares + 0.1 * dot(row, row)) / residual + miss * miss / tolerance
            proposal = 0.0 if walks else proposal
            log_ratio += sign * (proposal - power * math.log(variance) - squares / variance) / 2
        if accept(rng, log_ratio):
            before, covariance = precision[j, j], matvec(matrix, both[1])
            for i in range(size):
                if i != j:
                    matrix[i, j] = matrix[j, i] = matrix[i, j] - covariance[i]
                for k in range(size):
                    precision[i, k] += both[1, i] * both[1, k] / variance
                    precision[i, k] -= both[0, i] * both[0, k] * before


@kernel
def residual_variance(matrix: Array, row: Array, j: int) -> float:
    """1 - g'Pg."""
    return 2 * dot(matrix[j], row) - dot(row, matvec(matrix, row))
