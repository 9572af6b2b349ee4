"""One row of the errors' correlation matrix P, by elliptical slice sampling (Murray et al. 2010).

The last metric's errors are a regression on the others', with slopes g and residual variance
s² = 1 - g'Pg. They are seen through noise, which is that metric's true effects. The row is held as
(-g, 1), which turns the errors into residuals.
"""

import math
from typing import NamedTuple

import numpy as np

from proxyrank.models.gibbs.algebra import (
    cholesky,
    dot,
    inverse,
    matvec,
    product,
    scatter,
    solve_upper,
    sum_of_logs,
    transposed,
)
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.streams import Stream, normal, uniform

SLICES, MOST_SHRINKS = 2, 60

# The LKJ prior spreads the slopes about as this many experiments' errors would.
PRIOR_ROWS = 4


class ErrorRegression(NamedTuple):
    """The row's density is that of the residuals, N(0, variance s² + noise), times P's prior."""

    correlation: Array
    errors: Array  # (metric, experiment)
    variance: Array
    noise: Array
    scatter: Array  # the prior is |P|^(-power / 2) exp(-tr(P⁻¹ scatter) / 2)
    power: float


@kernel
def draw_row(rng: Stream, given: ErrorRegression, usual: float) -> Array:
    """The ellipses follow weighted least squares at s² = `usual`, which affects only the speed."""
    last, weight = len(given.errors) - 1, np.empty(len(given.noise))
    for k in range(len(weight)):
        weight[k] = 1 / (given.variance[k] * usual + given.noise[k])
    precision = scatter(given.errors, weight)
    for i in range(last + 1):
        for j in range(last + 1):
            prior = given.correlation[i, j] if i == j or max(i, j) < last else 0.0
            precision[i, j] += (given.scatter[i, j] + PRIOR_ROWS * prior) / usual
    root, row = cholesky(precision), inverse(given.correlation)[last]
    for i in range(last + 1):
        row[i] /= row[last]

    # Under that approximation, all but the last of root' row are standard normal.
    point = matvec(transposed(root), row)
    density, other = log_density(given, row) + dot(point, point) / 2, np.empty(last)
    for _ in range(SLICES):
        for i in range(last):
            other[i] = normal(rng)
        level, high = density + math.log(uniform(rng)), 2 * math.pi * uniform(rng)
        low, angle, trial = high - 2 * math.pi, high, point.copy()
        for _ in range(MOST_SHRINKS):
            along, across = math.cos(angle), math.sin(angle)
            for i in range(last):
                trial[i] = along * point[i] + across * other[i]
            proposed = solve_upper(root, trial)
            reached = log_density(given, proposed) + dot(trial, trial) / 2
            if reached > level:
                point, row, density = trial, proposed, reached
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * uniform(rng)
    return row


@kernel
def log_density(given: ErrorRegression, row: Array) -> float:
    left = residual_variance(given.correlation, row)
    if not left > 0:
        return -np.inf
    twice = given.power * math.log(left) + dot(row, matvec(given.scatter, row)) / left
    residual, total = product(row.reshape(1, len(row)), given.errors)[0], given.noise.copy()
    for k in range(len(total)):
        total[k] += given.variance[k] * left
        twice += residual[k] * residual[k] / total[k]
    return -(twice + sum_of_logs(total)) / 2


@kernel
def residual_variance(correlation: Array, row: Array) -> float:
    """1 - g'Pg."""
    return 2 * dot(correlation[len(row) - 1], row) - dot(row, matvec(correlation, row))
