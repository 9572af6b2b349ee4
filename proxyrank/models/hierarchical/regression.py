"""The second stage: the north star given the candidates, as a regression.

Write the true effects as τ_x = μ + L z and τ_y = μ_y + b'z + ε, where LL' = Σ_xx, z ~ N(0, λ_k I)
and ε ~ N(0, λ_k σ²). Then ρ_j = L_j b / (‖L_j‖ √(b'b + σ²)), and with the first stage's A_k, a_k:

    E(y_k | x_k)   = μ_y + c_k'a_k + b' λ_k L'a_k
    Var(y_k | x_k) = λ_k σ² + vy_k - c_k'A_k c_k - 2 λ_k b'L'A_k c_k + b'(λ_k I - λ_k² L'A_k L) b

The last matrix is taken as diagonal along the axes that suit all experiments best, which is exact
when the Ω_k are proportional. The functions of `Regression` serve NumPy and JAX arrays alike.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from proxyrank.archive import Array, mean_of_known
from proxyrank.models.hierarchical.candidates import Candidates
from proxyrank.models.hierarchical.factors import Factors, find_factors
from proxyrank.models.hierarchical.preparation import Prepared
from proxyrank.models.priors import Priors

# The least share of the north star's sampling variance that the candidates leave unexplained.
LEAST_UNEXPLAINED = 0.01

# The prior sd of μ_y about its estimate from the north star alone: next to flat.
MEAN_SD = 10.0


class Regression(NamedTuple):
    """One archive's regression, with the north star in units of its likely true-effect sd."""

    seen: Array  # (experiment,): whether the north star was measured
    response: Array  # y_k - c_k'a_k
    scale: Array  # E(λ_k | x_k)
    design: Array  # λ_k L'a_k, (experiment, direction)
    axes: Array  # (direction, axis)
    noise: Array  # (experiment,): the variance that no b removes
    doubt: Array  # (experiment, axis): the sd of z given x_k
    shared: Array  # (experiment, axis): what the north star's error has in common with that doubt
    factors: Factors
    features: Array  # (direction, 2): the b that gives ρ_j = 1, and the b that gives ρ_j = r_j
    following: Array  # the level and slope at which each ρ_j equals its sampling-error correlation
    # For an archive of variances, in which c_k is a parameter. Otherwise these have no last axis.
    error_design: Array
    error_shared: Array
    error_axes: Array

    def moments(self, mean: Any, b: Any, sd: Any, error: Any) -> tuple[Any, Any]:
        """The mean and variance of each response. `error` is the result of `error_loadings`."""
        centre, noise = mean + self.design @ b, self.noise
        if self.error_axes.size:
            centre, noise = centre + self.error_design @ error, noise * (1 - error @ error)
        unexplained = (self.doubt * (b @ self.axes) - self.shared_error(error)) ** 2
        return centre, self.scale * sd**2 + noise + unexplained @ np.ones(len(b))

    def shared_error(self, error: Any) -> Any:
        return self.error_shared * error if self.error_axes.size else self.shared

    def error_loadings(self, free: Any) -> Any:
        """The north star's error's correlation with the candidates' errors, along each axis."""
        u = free @ self.error_axes
        return u / (1 + u @ u) ** 0.5

    def trend_mean(self, priors: Priors) -> Any:
        """The prior mean of the level and the slope."""
        return priors.slope_mean * self.following

    def prior_shape(self, direct: Any) -> tuple[Any, Any]:
        """The prior of b is N(features · trend, spread² · variances): these two arrays.

        Along the candidates' common factors, the ρ_j vary independently about their trend. Along
        other directions both fade, as far as the weight of `direct` links lets them.
        """
        loadings, size, odds = self.factors
        odds = odds + direct * (loadings**2).mean(0) / len(size)
        kept = odds / (1 + odds)
        variances = kept / size
        variances = variances / (loadings**2 @ variances).mean()
        return self.features * (kept / kept[-1])[:, None], variances


def student_narrowing(df: Any) -> Any:
    """A Student-t's squared scale over Var(y_k | x_k). It keeps σ from trading off with df."""
    return df / (df + 2)


class Basis(NamedTuple):
    """What turns the regression's coefficients back into true effects, in standard units."""

    unit: float  # of the north star
    centre: float  # of the north star
    loadings: Array  # L, (base metric, direction)
    share: Array  # (experiment, axis): the share of x_k's variance that is true effect
    error_offset: Array  # (experiment,): c_k'a_k


def build_regression(prepared: Prepared, fit: Candidates) -> tuple[Regression, Basis]:
    """Condition each experiment's north star on its candidates."""
    effect, variance = prepared.estimates.effect, prepared.estimates.variance
    seen = np.isfinite(effect[:, 0])
    centre, unit = _north_star_scale(effect[seen, 0], variance[seen, 0], fit.scale[seen])
    y = np.where(seen, (effect[:, 0] - centre) / unit, 0)
    vy = np.where(seen, variance[:, 0] / unit**2, 1)
    c = fit.errors.correlation * fit.errors.sd * np.sqrt(vy)[:, None]

    sd = np.sqrt(np.diag(fit.covariance))
    factors = find_factors(fit.covariance / np.outer(sd, sd), len(y))
    loadings = sd[:, None] * factors.loadings
    axes = np.linalg.eigh(loadings.T @ fit.information @ loadings)[1]
    along = loadings @ axes

    deviation, scale = fit.deviations(effect[:, 1:]), fit.scale[:, None]
    pull, error_pull, share = np.empty((3, *c.shape))
    for rows, precision in fit.precisions():
        pull[rows] = np.matvec(precision, deviation[rows])
        error_pull[rows] = np.matvec(precision, c[rows])
        share[rows] = scale[rows] * np.einsum("kij,ij->kj", precision @ along, along)
    doubt = np.sqrt(scale * np.maximum(1 - share, 1e-12))
    shared = scale * (error_pull @ along) / doubt
    noise = vy - np.vecdot(c, error_pull) - np.vecdot(shared, shared)

    roots = _error_root(fit.partial, along)[:, : len(sd) * (prepared.level == "variances")]
    error_sd = np.sqrt(vy)[:, None]
    offset = np.vecdot(c, pull)
    r = mean_of_known(np.where(fit.errors.sd > 0, fit.errors.correlation, np.nan), 0)
    regression = Regression(
        seen=seen,
        response=y - offset,
        scale=_mean_scale(fit, share),
        design=scale * pull @ loadings,
        axes=axes,
        noise=np.maximum(noise, LEAST_UNEXPLAINED * vy),
        doubt=doubt,
        shared=shared,
        factors=factors,
        features=np.linalg.solve(factors.loadings, np.c_[np.ones_like(r), r - r.mean()]),
        following=np.array([r.mean(), 1]),
        error_design=error_sd * (fit.errors.sd * pull) @ roots,
        error_shared=error_sd * np.sqrt(share[:, : roots.shape[1]]),
        error_axes=roots[: roots.shape[1]] / np.sqrt(len(sd)),
    )
    return regression, Basis(unit, centre, loadings, share, offset)


def _mean_scale(fit: Candidates, share: Array) -> Array:
    """E(λ_k | x_k), to first order. Without it, heavy tails would inflate σ and deflate every ρ.

    The first stage's λ_k is a harmonic mean where x_k is precise, and a plain one elsewhere.
    """
    return fit.scale * (1 + 2 * share.mean(1) / (fit.shape.tail_df + share.sum(1)))


def _north_star_scale(y: Array, vy: Array, scale: Array) -> tuple[float, float]:
    """The posterior mean of μ_y and root mean square of σ_y from the north star alone."""
    resolution = (2 / ((scale / vy) ** 2).sum()) ** 0.25
    largest = max(resolution, np.ptp(y) / np.sqrt(np.median(scale)))
    sd = np.geomspace(resolution / 10, 2 * largest, 60)
    weight = 1 / (scale * sd[:, None] ** 2 + vy)
    robust = weight / (8 + weight * (y - np.median(y)) ** 2)
    mean = robust @ y / robust.sum(1)
    squares = weight * (y - mean[:, None]) ** 2
    # Normal, with a thin Cauchy tail so that one wild experiment does not set the unit.
    density = np.sqrt(weight) * (np.exp(-squares / 2) + 0.003 / (1 + squares))
    probability = softmax(np.log(density).sum(1) + np.log(sd))
    return float(probability @ mean), float(np.sqrt(probability @ sd**2))


def _error_root(correlation: Array, along: Array) -> Array:
    """The square root of the errors' correlation whose columns lie nearest the axes."""
    root = np.linalg.cholesky(correlation)
    left, _, right = np.linalg.svd(np.linalg.solve(root, along))
    return root @ left @ right
