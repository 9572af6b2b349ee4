"""The steps for what is not known of Ω_k, and for the errors of shared controls."""

import math

import numpy as np

from proxyrank.models.gibbs.algebra import (
    assign,
    cholesky,
    column_dots,
    dot,
    inverse,
    matvec,
    product,
)
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.correlation import ErrorRegression, draw_row, residual_variance
from proxyrank.models.gibbs.draws import normals
from proxyrank.models.gibbs.state import Prior, Readings, State
from proxyrank.models.gibbs.streams import Stream, chi_square, normal, uniform

# The rows of P are slow to draw, so they take turns. Each comes about once in this many sweeps.
SWEEPS_PER_ROW = 5


@kernel
def draw_errors(
    data: Readings, prior: Prior, state: State, rng: Stream, tuning: bool, true_effects: bool
) -> None:
    """Draw whatever is not known of the errors' distribution. The `true_effects` may move too."""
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

    precision = inverse(state.scale_matrix) if true_effects else np.zeros((size, size))
    start = int(uniform(rng) * data.unknown)
    for turn in range(1 + data.unknown // SWEEPS_PER_ROW):
        metric = size - 1 - (start + turn) % data.unknown
        left = draw_error_row(data, prior, state, rng, controls, metric, precision[metric])
        if tuning:
            state.usual_residual[metric] += (left - state.usual_residual[metric]) / 4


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
def draw_error_row(
    data: Readings,
    prior: Prior,
    state: State,
    rng: Stream,
    controls: Array,
    metric: int,
    precision: Array,
) -> float:
    """A metric's row of P with its errors integrated out, and then those errors. Returns s².

    Given the errors, the row of a well-measured metric would hardly move. `precision` is its row
    of Σ⁻¹, or zero if its true effects must stay as they are.
    """
    (size, count), unknown = state.own.shape, data.unknown
    first, last, order = size - unknown, unknown - 1, np.empty(unknown, np.int64)
    for a in range(unknown):
        order[a] = metric if a == last else first + a + (first + a >= metric)
    correlation, observed = np.empty((unknown, unknown)), np.empty((unknown, unknown))
    errors, noise = np.empty((unknown, count)), data.unmeasured[metric].copy()
    for a in range(unknown):
        assign(errors[a], state.own[order[a]])
        for b in range(unknown):
            i, j = order[a], order[b]
            correlation[a, b] = state.error_correlation[i, j]
            observed[a, b] = prior.error_scatter[i - first, j - first]
            for c in range(data.controls):
                observed[a, b] += controls[i, c] * controls[j, c]
    sd = data.unknown_sd[metric]
    if precision[metric]:
        pull = product(precision.reshape(1, size), state.true)[0]
        centre = dot(precision, state.mean)
        for k in range(count):
            errors[last, k] += (pull[k] - centre) / precision[metric] / sd[k]
            noise[k] += state.scale[k] / (precision[metric] * sd[k] * sd[k])

    power = prior.error_power + data.controls
    given = ErrorRegression(correlation, errors, state.error_variance, noise, observed, power)
    row = draw_row(rng, given, state.usual_residual[metric])
    left, change = residual_variance(correlation, row), matvec(correlation, row)
    for a in range(last):
        state.error_correlation[metric, order[a]] = correlation[last, a] - change[a]
        state.error_correlation[order[a], metric] = correlation[last, a] - change[a]
    residual = product(row.reshape(1, unknown), errors)[0]
    for k in range(count):
        share = noise[k] / (state.error_variance[k] * left + noise[k])
        own = errors[last, k] - share * residual[k]
        own += math.sqrt(share * state.error_variance[k] * left) * normal(rng)
        if not data.unmeasured[metric, k]:
            state.true[metric, k] -= sd[k] * (own - state.own[metric, k])
        state.own[metric, k] = own
    return left
