"""A world: the distribution that simulated archives come from, and so their truth."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Array, Estimates, mean_of_known
from proxyrank.errors import InputError
from proxyrank.ranking import spearman
from proxyrank.sim.covariances import Loadings, correlation_of, root_of, within_unit

# How near `with_alignment` must come, beyond the steps that a rank correlation takes.
ALIGNMENT_SLACK = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class World:
    """Experiment k has true effects τ_k ~ N(mean, λ_k Σ), and estimates ~ N(τ_k, Ω_k).

    Ω_k is that of a random template, and λ_k the next of the shuffled `scales`. Get one from
    `paper_world`, `bibaut_world` or `calibrate`, and change it with the `with…` methods.
    """

    metrics: tuple[str, ...]  # the north star first
    templates: Estimates  # the Ω_k and composites' weights; an effect is NaN where unmeasured
    mean: Array  # (metric,)
    effect_covariance: Array  # Σ, (metric, metric)
    scales: Array  # the λ, whose mean is 1; unequal ones make heavy tails
    size: int  # the usual number of experiments
    composites: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what a calibration had to assume

    @classmethod
    def of_errors(cls, archive: Archive) -> Self:
        """An archive's own Ω_k and missing cells, with no true effects."""
        zero, size = np.zeros(len(archive.metrics)), len(archive.experiments)
        metrics, composites = tuple(archive.metrics), tuple(archive.composites)
        return cls(metrics, archive.estimates, zero, np.diag(zero), np.ones(1), size, composites)

    @property
    def candidates(self) -> list[str]:
        return [*self.metrics[1:], *self.composites]

    @property
    def labels(self) -> list[str]:
        """The north star, then each candidate."""
        return [*self.metrics, *self.composites]

    @property
    def digest(self) -> str:
        """A fingerprint, in single precision so that machines that round differently agree."""
        t = self.templates
        errors = (t.variance, t.north_star_covariance) if t.covariance is None else (t.covariance,)
        digest = hashlib.sha256(repr(self.labels).encode())
        for values in (*errors, self.mixing, self.mean, self.effect_covariance, self.scales):
            digest.update(np.nan_to_num(values).astype(np.float32).tobytes())
        return digest.hexdigest()

    @property
    def weights(self) -> pd.DataFrame:
        """The composites, as `Archive.with_composites` takes them."""
        rows = self.mixing[len(self.metrics) :, 1:]
        return pd.DataFrame(rows, list(self.composites), list(self.metrics[1:]))

    @property
    def mixing(self) -> Array:
        """The north star and each candidate as a weighted sum of the metrics."""
        plain, weights = np.eye(len(self.metrics)), self.templates.weights
        return plain if weights is None else np.vstack([plain, weights])

    @cached_property
    def true_moments(self) -> tuple[Array, Array]:
        """True-effect variances, and covariances with the north star; the north star first."""
        mixed = self.mixing @ self.effect_covariance
        return np.vecdot(mixed, self.mixing), mixed[:, 0]

    @cached_property
    def rho(self) -> xr.DataArray:
        """The truth: each candidate's true-effect correlation with the north star.

        It is NaN if either's true effects do not vary, or the candidate is hardly ever measured.
        """
        variance, cross = self.true_moments
        effect = self.templates.expanded.effect
        paired = np.count_nonzero(~np.isnan(effect[:, 1:] + effect[:, :1]), axis=0)
        defined = (paired >= min(MIN_EXPERIMENTS, len(effect))) & (variance[1:] * variance[0] > 0)
        rho = cross[1:] / np.sqrt(np.where(defined, variance[1:] * variance[0], np.nan))
        return xr.DataArray(rho, {"candidate": self.candidates}, name="rho")

    @cached_property
    def error_correlation(self) -> Array:
        """Each candidate's sampling-error correlation with the north star: `obs_corr`'s limit."""
        _, _, vx, vy, c = self.templates.pairs()
        vx, vy = (mean_of_known(v + 0 * c, -1) for v in (vx, vy))
        return np.asarray(mean_of_known(c, -1) / np.sqrt(vx * vy))

    @property
    def reliabilities(self) -> Array:
        """σ² / (σ² + v̄) for the north star, then each candidate."""
        variance = self.true_moments[0]
        return np.asarray(
            variance / (variance + mean_of_known(self.templates.expanded.variance, 0))
        )

    @property
    def reliability(self) -> float:
        """The north star's reliability."""
        return float(self.reliabilities[0])

    @property
    def alignment(self) -> float:
        """The Spearman correlation of true-effect with sampling-error correlations."""
        return float(spearman(self.rho.values, self.error_correlation))

    def with_reliability(self, reliability: float) -> Self:
        """Scale the north star's true effects to this reliability. Every ρ stays as it was."""
        if not 0 < reliability < 1:
            raise InputError(f"a reliability of {reliability} is impossible. Stay between 0 and 1.")
        if not self.effect_covariance[0, 0] > 0:
            raise InputError("this world's north star has no true effects to scale.")
        odds = reliability / (1 - reliability) * (1 - self.reliability) / self.reliability
        scale = np.append(np.sqrt(odds), np.ones(len(self.metrics) - 1))
        return replace(self, effect_covariance=self.effect_covariance * np.outer(scale, scale))

    def with_alignment(self, alignment: float) -> Self:
        """Rearrange the metrics' ρ, keeping their mean and spread, to this rank alignment.

        The Ω_k and the metrics' reliabilities stay as they were.
        """
        loadings, plain = Loadings.of(self.effect_covariance), len(self.metrics) - 1
        rho, error = loadings.rho, np.nan_to_num(self.error_correlation[:plain])
        if plain < 3 or np.ptp(rho) == 0 or np.ptp(error) == 0:
            raise InputError(
                "alignment needs three or more metrics that differ in both their true-effect and "
                "their sampling-error correlations. Leave it as it is."
            )
        # Unit vectors: along the sampling-error correlations, and along the rest of ρ.
        axes, triangle = np.linalg.qr(np.column_stack([np.ones(plain), error, rho]))
        axes = axes[:, 1:] * np.copysign(np.linalg.norm(rho - rho.mean()), np.diag(triangle)[1:])
        knee = max(0.85, min(np.abs(rho).max(), 0.99))
        turns = np.linspace(0, np.pi, 181)
        options = within_unit(
            rho.mean() + np.stack([np.cos(turns), np.sin(turns)], 1) @ axes.T, knee
        )
        sigmas = [loadings._replace(rho=option).covariance() for option in options]
        worlds = [replace(self, effect_covariance=sigma) for sigma in sigmas]
        reached = spearman(np.array([world.rho.values for world in worlds]), self.error_correlation)
        if not reached.min() - ALIGNMENT_SLACK <= alignment <= reached.max() + ALIGNMENT_SLACK:
            raise InputError(
                f"this world cannot have an alignment of {alignment}. "
                f"Choose from {reached.min():.2f} to {reached.max():.2f}."
            )
        return worlds[np.abs(reached - alignment).argmin()]

    def without_error_covariance(self) -> Self:
        """The paper's ablation: the north star's sampling errors are independent of all others."""
        t, star = self.templates, np.arange(len(self.metrics)) == 0
        matrices = None if t.covariance is None else t.covariance * (star == star[:, None])
        cross = t.north_star_covariance * star
        return replace(self, templates=replace(t, north_star_covariance=cross, covariance=matrices))

    def without_effects(self) -> Self:
        """A world of A/A tests: every true effect is zero, and the Ω_k stay as they were."""
        return replace(self, mean=0 * self.mean, effect_covariance=0 * self.effect_covariance)

    def with_tail(self, spread: float) -> Self:
        """Make λ log-normal, with this standard deviation of log λ. Zero gives Gaussian effects."""
        return replace(self, scales=lognormal_quantiles(spread, self.size))

    @cached_property
    def effect_root(self) -> Array:
        return root_of(self.effect_covariance)

    @cached_property
    def error_roots(self) -> Array:
        """Roots of the templates' whole Ω_k. An unknown entry has the mean of the known ones."""
        assert self.templates.covariance is not None
        correlation, sd = correlation_of(self.templates.covariance)
        usual = np.nan_to_num(mean_of_known(correlation, 0))
        filled, sd = np.where(np.isnan(correlation), usual, correlation), np.nan_to_num(sd)
        return root_of(filled * sd[:, :, None] * sd[:, None, :])

    @cached_property
    def residual_root(self) -> Array:
        """Where only pairs are known, candidates' errors are taken to be related as effects are."""
        return root_of(Loadings.of(self.effect_covariance).residual)

    def __repr__(self) -> str:
        return (
            f"<World: {self.size} experiments, {len(self.candidates)} candidates, north star "
            f"{self.metrics[0]!r} of reliability {self.reliability:.3f}, "
            f"alignment {self.alignment:.2f}, covariance: {self.templates.level}>"
        )


def lognormal_quantiles(spread: float, count: int) -> Array:
    """Evenly spaced quantiles of a log-normal distribution, scaled to a mean of 1."""
    values = np.exp(spread * ndtri((np.arange(count) + 0.5) / count))
    return np.asarray(values / values.mean())
