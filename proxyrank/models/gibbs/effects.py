"""The steps for each experiment: its true effects τ_k, its errors, and its scale λ_k."""

import math

import numpy as np

from proxyrank.models.gibbs.algebra import (
    assign,
    cholesky,
    column_dots,
    combined,
    dot,
    lower_inverse,
    matvec,
    product,
    sum_of_logs,
)
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.draws import (
    PROPOSALS,
    accept,
    log_prior,
    normals,
    proposals,
    step_for,
)
from proxyrank.models.gibbs.state import Prior, Readings, State
from proxyrank.models.gibbs.streams import Stream, chi_square


@kernel
def total_roots(data: Readings, state: State) -> Array:
    """Cholesky factors of every λ_k Σ + Ω_k, with the diagonal inverted."""
    size, count = data.effect.shape
    roots, sd = np.empty((size, size, count)), data.unknown_sd
    for i in range(size):
        for j in range(i + 1):
            signal, correlation = state.scale_matrix[i, j], state.error_correlation[i, j]
            entry = roots[i, j]
            for k in range(count):
                error = data.known[i, j, k] + correlation * sd[i, k] * sd[j, k]
                entry[k] = state.scale[k] * signal + state.error_variance[k] * error
            for p in range(j):
                for k in range(count):
                    entry[k] -= roots[i, p, k] * roots[j, p, k]
            if j < i:
                for k in range(count):
                    entry[k] *= roots[j, j, k]
            else:
                for k in range(count):
                    entry[k] = 1 / math.sqrt(entry[k] + data.unmeasured[i, k])
    return roots


@kernel
def solve_each(roots: Array, x: Array) -> None:
    """Replace each column x_k by (λ_k Σ + Ω_k)⁻¹ x_k."""
    size, count = x.shape
    for i in range(size):
        for p in range(i):
            for k in range(count):
                x[i, k] -= roots[i, p, k] * x[p, k]
        for k in range(count):
            x[i, k] *= roots[i, i, k]
    for i in range(size - 1, -1, -1):
        for k in range(count):
            x[i, k] *= roots[i, i, k]
        for p in range(i):
            for k in range(count):
                x[p, k] -= roots[i, p, k] * x[i, k]


@kernel
def shifted(columns: Array, sign: float, vector: Array) -> Array:
    out = np.empty(columns.shape)
    for i in range(len(columns)):
        for k in range(columns.shape[1]):
            out[i, k] = columns[i, k] + sign * vector[i]
    return out


@kernel
def unexplained(data: Readings, mean: Array, errors: Array) -> Array:
    """Each effect_k - mean - root_k errors_k."""
    out = shifted(data.effect, -1.0, mean)
    for i in range(len(out)):
        for j in range(i + 1):
            for k in range(out.shape[1]):
                out[i, k] -= data.root[i, j, k] * errors[j, k]
    return out


@kernel
def draw_true_effects(data: Readings, state: State, rng: Stream, keep: float) -> None:
    """τ_k and the errors together, by Matheron's rule: draw both afresh, then fit the data."""
    (size, count), fresh = data.effect.shape, math.sqrt(1 - keep * keep)
    true = product(cholesky(state.scale_matrix), normals(rng, np.sqrt(state.scale), size))
    true = combined(keep, shifted(state.true, -1.0, state.mean), fresh, true)
    own = normals(rng, np.sqrt(state.error_variance), size)
    own = combined(keep, state.own, fresh, product(cholesky(state.error_correlation), own))

    pull = unexplained(data, state.mean, combined(1.0, own, 1.0, state.shared))
    pull = combined(1.0, pull, -1.0, true)
    solve_each(total_roots(data, state), pull)
    on_true, on_own = product(state.scale_matrix, pull), np.zeros((size, count))
    for i in range(size):
        for j in range(i + 1):
            for k in range(count):
                on_own[j, k] += data.root[i, j, k] * pull[i, k]
    on_own = product(state.error_correlation, on_own)
    for i in range(size):
        for k in range(count):
            state.true[i, k] = state.mean[i] + true[i, k] + state.scale[k] * on_true[i, k]
        for k in range(count):
            state.own[i, k] = own[i, k] + state.error_variance[k] * on_own[i, k]


@kernel
def draw_scales(prior: Prior, state: State, rng: Stream, others: Array) -> None:
    """ν with the λ_k integrated out, then the λ_k, then the mean's precision.

    `others` has two rows: the sum of squares of any further N(0, λ_k) effects, and their number.
    """
    size, count = state.true.shape
    unroot = lower_inverse(cholesky(state.scale_matrix))
    whitened = product(unroot, shifted(state.true, -1.0, state.mean))
    squares, total = column_dots(whitened, whitened), np.empty(count)
    best, df = -np.inf, state.scalars.tail_df
    dfs = proposals(rng, df, step_for(count))
    for p in range(PROPOSALS):
        for k in range(count):
            total[k] = dfs[p] + squares[k] + others[0, k]
        density = log_prior(prior.tail_df, dfs[p]) - (dfs[p] + size) / 2 * sum_of_logs(total)
        further, constant = -1.0, 0.0
        for k in range(count):
            if others[1, k] != further:
                further = others[1, k]
                constant = math.lgamma((dfs[p] + size + further) / 2) - math.lgamma(dfs[p] / 2)
                constant += dfs[p] / 2 * math.log(dfs[p])
            density += constant - further / 2 * math.log(total[k]) if further else constant
        if accept(rng, density - best):
            best, df = density, dfs[p]
    state.scalars.tail_df = df
    for k in range(count):
        total[k] = df + squares[k] + others[0, k]
        state.scale[k] = total[k] / chi_square(rng, df + size + others[1, k])
    mean = matvec(unroot, state.mean)
    state.scalars.mean_precision = chi_square(rng, 1.0 + size) / (1 + dot(mean, mean))


@kernel
def record_readings(data: Readings, state: State) -> None:
    """The normal distribution of each measured y_k given x_k, in the present draw."""
    row, count = np.zeros(data.effect.shape), len(state.scale)
    for k in range(count):
        row[0, k] = 1
    solve_each(total_roots(data, state), row)
    assign(state.reading_mean, column_dots(row, unexplained(data, state.mean, state.shared)))
    for k in range(count):
        state.reading_mean[k] = data.effect[0, k] - state.reading_mean[k] / row[0, k]
        state.reading_sd[k] = 1 / math.sqrt(row[0, k])
