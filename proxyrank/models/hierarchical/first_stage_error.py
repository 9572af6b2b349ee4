"""The first stage's uncertainty about Σ_xx, carried into the result.

Let the true Σ_xx be L F F L', where F = I + E/2 and E is symmetric. Along the regression's axes,
E_ab is close to normal with variance (1 + δ_ab) / √(n_a n_b), where n_a counts the experiments that
measure axis a well. A regression that was fitted with the wrong Σ_xx found b when the truth was

    v = b + E (w b + γ - b/2),

with w the share of an axis that is true effect, and γ the slope that sampling error lends it. So
the true effects are τ_x = L F z and τ_y = v'z + ε.
"""

from typing import NamedTuple, Self

import numpy as np

from proxyrank.archive import Array
from proxyrank.models.hierarchical.approximation import Approximation
from proxyrank.models.hierarchical.candidates import Candidates, partial_weight
from proxyrank.models.hierarchical.regression import Basis, Regression
from proxyrank.models.priors import Priors

# The trend has already shaped b, so its second use allows the ρ_j this much more scatter.
SECOND_USE = 1.2


class FirstStageError(NamedTuple):
    """The posterior of E, and how it acts."""

    axes: Array
    loadings: Array  # L, (base metric, axis)
    share: Array  # w
    lent: Array  # γ
    width: Array  # 1 / √√n
    mean: Array  # of E

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        regression: Regression,
        basis: Basis,
        fit: Approximation,
        priors: Priors,
    ) -> Self:
        weight = fit.precision * candidates.scale * basis.share.mean(1)
        weight = weight / weight.sum()
        shared = regression.shared_error(regression.error_loadings(fit.coefficients.free_error))
        error = cls(
            axes=regression.axes,
            loadings=basis.loadings @ regression.axes,
            share=weight @ basis.share,
            lent=weight / candidates.scale @ (shared * regression.doubt),
            width=_informative_experiments(candidates, basis.share) ** -0.25,
            mean=np.zeros_like(regression.axes),
        )
        return error._replace(mean=error._toward_trend(regression, fit, priors))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Draws of E, in pairs on opposite sides of its mean."""
        normal = rng.standard_normal(((count + 1) // 2, *self.mean.shape))
        noise = (normal + normal.mT) * np.outer(self.width, self.width) / np.sqrt(2)
        return self.mean + np.stack([noise, -noise], 1).reshape(-1, *self.mean.shape)[:count]

    def corrected(self, error: Array, b: Array) -> tuple[Array, Array]:
        """L F (..., base metric, axis) and v (..., draw, axis), from E and draws of b."""
        b = b @ self.axes
        return self.loadings + self.loadings @ error / 2, b + self._lever(b) @ error

    @property
    def spurious(self) -> Array:
        """A square root of the covariance of E γ: the b that is fitted when the true v is zero."""
        lent = self.width * self.lent
        variance = lent @ lent * np.eye(len(lent)) + np.outer(lent, lent)
        values, vectors = np.linalg.eigh(variance)
        return self.axes * self.width @ vectors * np.sqrt(values)

    def _lever(self, b: Array) -> Array:
        return (self.share - 0.5) * b + self.lent

    def _toward_trend(self, regression: Regression, fit: Approximation, priors: Priors) -> Array:
        """The mean of E, given that the ρ_j which it implies should lie near their trend."""
        unit = regression.factors.loadings @ self.axes
        b = fit.coefficients.b @ self.axes
        rho = unit @ b  # times σ_y
        # E changes rho_j by left_j' E right_j.
        left = unit * self.width
        right = (self._lever(b) + b / 2 - rho[:, None] * unit / 2) * self.width
        crossed = left @ right.T
        from_error = (left @ left.T) * (right @ right.T) + crossed * crossed.T
        features = regression.factors.loadings @ regression.features
        expected = features @ regression.trend_mean(priors)
        trend = features * priors.trend_sd
        scatter = _scatter(rho, trend, regression.factors.loadings, fit, priors)
        from_prior = trend @ trend.T + SECOND_USE**2 * scatter * np.eye(len(b))
        # The trend speaks of how the ρ_j differ. Their overall size is the second stage's to say.
        along = from_error @ rho
        turning = np.eye(len(b)) - np.outer(rho, along) / (rho @ along or 1)
        pull = turning @ np.linalg.solve(from_error @ turning + from_prior, expected - rho)
        half = left.T * pull @ right
        return (half + half.T) * np.outer(self.width, self.width)


def _scatter(
    rho: Array, trend: Array, loadings: Array, fit: Approximation, priors: Priors
) -> float:
    """The expected variance of the ρ_j about their trend, with the prior's as one more metric."""
    off_trend = np.eye(len(rho)) - trend @ np.linalg.pinv(trend, rtol=1e-9)
    squares = np.outer(rho, rho) + loadings @ fit.b_covariance @ loadings.T
    return (np.sum(off_trend * squares) + priors.spread**2) / (np.trace(off_trend) + 1)


def _informative_experiments(candidates: Candidates, share: Array) -> Array:
    """n: the information about each axis, less what goes into learning λ_k and P."""
    size = share.shape[1]
    df = candidates.shape.tail_df + share.sum(1)
    kept = df / (df + 2)
    count = kept @ share**2
    if candidates.errors.between is None:
        noise = (1 - share) * (candidates.errors.sd > 0).mean(1, keepdims=True)
        count -= (kept @ (share * noise)) ** 2 / (kept @ noise**2 + partial_weight(size))
    return count + 1
