"""The second stage without sampling.

Given its variances and its prior's scales, the regression is linear and Gaussian. So integrate the
coefficients in closed form, sum over a grid of the scales, and refresh the variances a few times.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.interpolate import CubicSpline
from scipy.special import gammaln, logsumexp, softmax

from proxyrank.archive import Array
from proxyrank.models.hierarchical.regression import MEAN_SD, Regression, student_narrowing
from proxyrank.models.priors import Priors

# The last pass sums over this many values of `direct` and of `spread`.
NODES = 5, 3

_WIDE_GRID = np.geomspace(0.04, 3, 10)  # of σ
_RESIDUAL_DF = np.geomspace(2, 1000, 12)[:, None]


class Coefficients(NamedTuple):
    """The parameters in which the regression is linear, with any leading axes."""

    mean: Array
    b: Array
    trend: Array
    free_error: Array


class Weights(NamedTuple):
    """What one pass holds fixed."""

    variance: Array  # of each response, apart from λ_k σ²
    robustness: Array  # its Student-t weight
    damping: float  # 1 / √(1 + u'u), for an archive of variances
    residual_sd: Array = _WIDE_GRID

    def precisions(self, regression: Regression) -> Array:
        """The weight of each response for each σ on the grid: (σ, experiment)."""
        variance = self.variance + regression.scale * self.residual_sd[:, None] ** 2
        return regression.seen * self.robustness / variance


class Approximation(NamedTuple):
    """A normal posterior of the coefficients, and the posterior of σ on its grid."""

    vector: Array
    covariance: Array
    size: int  # of b
    residual_evidence: Array  # the log probability of each σ, up to a constant
    spread: float
    direct: float
    weights: Weights
    precision: Array  # of each response; zero where it was not seen

    @property
    def coefficients(self) -> Coefficients:
        return self._split(self.vector)

    @property
    def b_covariance(self) -> Array:
        return self.covariance[1 : 1 + self.size, 1 : 1 + self.size]

    @property
    def residual_variance(self) -> float:
        return float(softmax(self.residual_evidence) @ self.weights.residual_sd**2)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Coefficients, Array]:
        """Draws of the coefficients and of σ."""
        vectors = rng.multivariate_normal(
            self.vector, self.covariance, count, method="eigh", check_valid="ignore"
        )
        return self._split(vectors), self.residual_quantiles(rng.random(count))

    def residual_quantiles(self, levels: Array) -> Array:
        """Quantiles of σ, whose posterior may be far narrower than a step of the grid."""
        coarse = np.log(self.weights.residual_sd)
        fine = np.linspace(coarse[0], coarse[-1], 400)
        probability = softmax(CubicSpline(coarse, self.residual_evidence)(fine))
        return np.exp(np.interp(levels, probability.cumsum() - probability / 2, fine))

    def _split(self, vectors: Array) -> Coefficients:
        mean, *others = np.split(vectors, np.cumsum([1, self.size, 2]), axis=-1)
        return Coefficients(mean[..., 0], *others)


class _PriorGrid(NamedTuple):
    roots: Array
    log_weight: Array
    direct: Array
    spread: Array


def approximate(regression: Regression, priors: Priors) -> Approximation:
    """The posterior of the regression."""
    fit = _summed(regression, priors, _first_weights(regression), (1, 1))
    fit = _summed(regression, priors, _weights(regression, priors, fit), (1, 1))
    low, high = fit.residual_quantiles(np.array([0.005, 0.995]))
    grid = np.geomspace(0.9 * low, 1.1 * high, 8)
    weights = _weights(regression, priors, fit)._replace(residual_sd=grid)
    return _summed(regression, priors, weights, NODES)


def log_bayes_factor(
    regression: Regression, priors: Priors, fit: Approximation, spurious: Array
) -> float:
    """For the model against b = 0, when `spurious` · standard normals is added to b under both."""
    roots, log_weight, *_ = _prior_grid(regression, priors, NODES)
    b = slice(1, 1 + fit.size)
    roots = np.pad(np.concatenate([roots[:1], roots]), ((0, 0), (0, 0), (0, fit.size)))
    roots[0, b] = 0
    roots[:, b, -fit.size :] = spurious
    weights = fit.weights._replace(residual_sd=np.union1d(fit.weights.residual_sd, _WIDE_GRID))
    evidence = _integrated(regression, priors, weights, roots, np.r_[0, log_weight])[0]
    return float(logsumexp(evidence[:, 1:]) - logsumexp(evidence[:, 0]))


def _summed(
    regression: Regression, priors: Priors, weights: Weights, nodes: tuple[int, int]
) -> Approximation:
    grid = _prior_grid(regression, priors, nodes)
    evidence, means, covariances = _integrated(regression, priors, weights, *grid[:2])
    probability = softmax(evidence)
    of_sd, of_scales = probability.sum(1), probability.sum(0)
    mean = np.tensordot(probability, means, 2)
    apart = (means - mean).reshape(-1, len(mean))
    return Approximation(
        vector=mean,
        covariance=np.tensordot(of_sd, covariances, 1) + (apart.T * probability.ravel()) @ apart,
        size=len(regression.axes),
        residual_evidence=logsumexp(evidence, axis=1),
        spread=np.exp(of_scales @ np.log(grid.spread)),
        direct=np.exp(of_scales @ np.log(grid.direct)),
        weights=weights,
        precision=of_sd @ weights.precisions(regression),
    )


def _integrated(
    regression: Regression, priors: Priors, weights: Weights, roots: Array, log_weight: Array
) -> tuple[Array, Array, Array]:
    """The log evidence and posterior mean for each σ and prior, and the covariance for each σ."""
    y, precision = regression.response, weights.precisions(regression)
    errors = weights.damping * regression.error_design @ regression.error_axes.T
    design = np.column_stack([np.ones_like(y), regression.design, np.zeros((len(y), 2)), errors])
    evidence = np.empty((len(precision), len(roots)))
    means = np.empty((*evidence.shape, design.shape[1]))
    covariances = np.empty((len(precision), design.shape[1], design.shape[1]))
    prior, trend = roots @ roots.mT, 1 + len(regression.axes) + np.arange(2)
    start = roots[..., trend] @ (regression.trend_mean(priors) / priors.trend_sd)
    for i, weighted in enumerate(design.T * precision[:, None]):
        curvature, score = weighted @ design, weighted @ y
        gain, left = np.eye(len(score)) + prior @ curvature, score - start @ curvature
        covariance = np.linalg.solve(gain, prior)
        means[i] = start + np.matvec(covariance, left)
        fitted = np.vecdot(means[i], left) + start @ score
        evidence[i] = log_weight + (fitted - np.linalg.slogdet(gain)[1]) / 2
        covariances[i] = np.tensordot(softmax(evidence[i]), covariance, 1)
    of_data = np.log(precision[:, regression.seen]).sum(1) - precision @ y**2
    sd = weights.residual_sd
    of_sd = np.log(sd * np.gradient(np.log(sd))) - (sd / priors.residual_scale) ** 2 / 2
    return evidence + (of_data / 2 + of_sd)[:, None], means, covariances


def _prior_grid(regression: Regression, priors: Priors, nodes: tuple[int, int]) -> _PriorGrid:
    """Gauss-Hermite quadrature over the two lognormal scales."""
    (of_direct, first), (of_spread, second) = map(hermegauss, nodes)
    direct = np.repeat(priors.direct * np.exp(priors.direct_log_sd * of_direct), len(second))
    spread = np.tile(priors.spread * np.exp(priors.spread_log_sd * of_spread), len(first))
    roots = [_prior_root(regression, priors, *pair) for pair in zip(direct, spread, strict=True)]
    log_weight = np.log(np.outer(first, second).ravel() / (2 * np.pi))
    return _PriorGrid(np.array(roots), log_weight, direct, spread)


def _prior_root(regression: Regression, priors: Priors, direct: float, spread: float) -> Array:
    """The matrix that turns standard normals into coefficients drawn from the prior."""
    features, variances = regression.prior_shape(direct)
    errors = np.full(len(regression.error_axes), priors.error_scale)
    root = np.diag(np.r_[MEAN_SD, spread * np.sqrt(variances), priors.trend_sd, errors])
    end = 1 + len(variances)
    root[1:end, end : end + 2] = features * priors.trend_sd
    return root


def _first_weights(regression: Regression) -> Weights:
    """As if half of the north star's true-effect variance were shared, evenly."""
    b, error = np.zeros(len(regression.axes)), np.zeros(len(regression.error_axes))
    variance = regression.moments(0, b, 0, error)[1] + (regression.doubt**2).mean(1) / 2
    squares = regression.response**2 / (variance + regression.scale / 2)
    return Weights(variance, 9 / (8 + squares), 0.7)


def _weights(regression: Regression, priors: Priors, fit: Approximation) -> Weights:
    mean, b, _, free_error = fit.coefficients
    error = regression.error_loadings(free_error)
    centre, variance = regression.moments(mean, b, 0, error)
    along_axes = np.diag(regression.axes.T @ fit.b_covariance @ regression.axes)
    variance = variance + regression.doubt**2 @ along_axes
    total = variance + regression.scale * fit.residual_quantiles(np.array(0.5)) ** 2
    df = _RESIDUAL_DF
    narrowing = student_narrowing(df)
    squares = (regression.response - centre) ** 2 / total / narrowing
    density = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * narrowing) / 2
    density = density - (df + 1) / 2 * np.log1p(squares / df)
    of_df = softmax(density @ regression.seen - np.log(df[:, 0] / priors.residual_df) ** 2 / 2)
    robustness = of_df @ ((df + 1) / (df + squares) / narrowing)
    return Weights(variance, robustness, np.sqrt(1 - error @ error))
