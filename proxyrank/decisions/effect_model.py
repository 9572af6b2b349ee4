"""The posterior of true effects, small enough to store.

    τ_x ~ N(μ, λ Σ)        τ_y = α + β'(τ_x - μ) + ε        ε ~ N(0, λ σ²)

(α, β) is normal, and its covariance holds the uncertainty of Σ too. The effect scale λ is
InverseGamma(df / 2, df / 2). In proxies from 0.1.0 it is zero with probability `null_share`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from proxyrank.archive import Array
from proxyrank.models import TrueEffects

_SCALES = np.exp(np.linspace(-6, 18, 81))
_TAILS = 9  # equally likely values that stand for the posterior of df


@dataclass(frozen=True, eq=False)
class EffectModel:
    """The de-noised model from which every prediction is made, in the archive's units."""

    mean: Array  # μ, (metric,)
    covariance: Array  # Σ, (metric, metric)
    coefficients: Array  # the mean of (α, β)
    coefficient_covariance: Array
    residual_variance: float  # σ²
    null_share: float
    tail_df: Array  # the values that df may take,
    tail_probability: Array  # and their probabilities

    @classmethod
    def of(cls, draws: TrueEffects) -> Self:
        """Summarize draws. β = Σ⁻¹ Σ_xy is expanded to first order about the mean of Σ."""
        vy, cross = draws.scale_matrix[:, 0, 0], draws.scale_matrix[:, 1:, 0]
        sigma = draws.scale_matrix[:, 1:, 1:]
        precision = np.linalg.inv(sigma.mean(0))
        slope = precision @ cross.mean(0)
        slopes = slope + (cross - sigma @ slope) @ precision
        coefficients = np.column_stack([draws.mean[:, 0], slopes])
        explained = np.vecdot(cross, np.linalg.solve(sigma, cross[..., None])[..., 0])
        share = np.full(_TAILS, 1 / _TAILS)
        return cls(
            mean=draws.mean[:, 1:].mean(0),
            covariance=sigma.mean(0),
            coefficients=coefficients.mean(0),
            coefficient_covariance=np.cov(coefficients.T),
            residual_variance=float(np.mean(vy - explained)),
            null_share=0.0,
            tail_df=np.quantile(draws.tail_df, share.cumsum() - share / 2),
            tail_probability=share,
        )

    @property
    def slope(self) -> Array:
        return self.coefficients[1:]

    @property
    def slope_moments(self) -> Array:
        """E ββ'"""
        return np.outer(self.slope, self.slope) + self.coefficient_covariance[1:, 1:]

    def scale_prior(self) -> tuple[Array, Array]:
        """A grid for λ, and the log probability of each point."""
        each = log_softmax(-self.tail_df[:, None] / 2 * (np.log(_SCALES) + 1 / _SCALES), axis=1)
        slab = logsumexp(each + np.log(self.tail_probability)[:, None], axis=0)
        with np.errstate(divide="ignore"):
            return np.r_[0, _SCALES], np.r_[
                np.log(self.null_share), np.log1p(-self.null_share) + slab
            ]

    def through(self, weights: Array) -> Self:
        """The model of the weighted sums `weights @ τ_x`. What they miss joins ε."""
        shared = weights @ self.covariance
        covariance = shared @ weights.T
        carry = np.zeros(np.add(weights.shape, 1))
        carry[0, 0], carry[1:, 1:] = 1, np.linalg.solve(covariance, shared)
        missed = np.sum(self.slope_moments * (self.covariance - shared.T @ carry[1:, 1:]))
        return replace(
            self,
            mean=weights @ self.mean,
            covariance=covariance,
            coefficients=carry @ self.coefficients,
            coefficient_covariance=carry @ self.coefficient_covariance @ carry.T,
            residual_variance=self.residual_variance + float(missed),
        )
