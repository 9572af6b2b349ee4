"""Some named metrics of some experiments, with whole matrices Ω_k."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpotrf

from proxyrank.archive import Archive, Array, Estimates
from proxyrank.archive.sampling_errors import LEAST_EIGENVALUE, outer, usual_correlation

# The least share of its usual error variance that any direction keeps in a prediction.
LEAST_VARIANCE = 0.5


class Readings(NamedTuple):
    """Metric 0 is the north star. NaN marks what was not measured, or is not known."""

    effect: Array  # (experiment, metric)
    sd: Array  # (experiment, metric)
    correlation: Array  # of the sampling errors, (experiment, metric, metric)

    @classmethod
    def of(cls, archive: Archive, names: Sequence[str], fold: Estimates | None = None) -> Self:
        """Pick metrics and composites by name, from the archive or from one fold of its units."""
        estimates = archive.estimates if fold is None else fold
        mixing = np.eye(len(archive.metrics))
        if estimates.weights is not None:
            mixing = np.vstack([mixing, estimates.weights])
        rows = dict(zip(archive.metrics + archive.composites, mixing, strict=True))
        mixing = np.array([rows.get(name, 0 * mixing[0]) for name in names])
        used = np.flatnonzero(mixing.any(0))
        mixing, omega = mixing[:, used], _known_matrices(estimates, used)
        effect, parts = estimates.effect[:, used], np.abs(np.sign(mixing))

        missing = (np.isnan(effect) @ parts.T > 0) | ~parts.any(1)
        effect = np.where(missing, np.nan, np.nan_to_num(effect) @ mixing.T)
        unknown = parts @ np.isnan(omega) @ parts.T > 0
        omega = np.where(unknown, np.nan, mixing @ np.nan_to_num(omega) @ mixing.T)
        variance = np.diagonal(omega, axis1=1, axis2=2)
        sd = np.sqrt(np.where(~missing & (variance > 0), variance, np.nan))
        return cls(effect + 0 * sd, sd, omega / outer(sd))

    @property
    def seen(self) -> Array:
        return np.isfinite(self.effect)

    @property
    def unknown(self) -> Array:
        """Pairs of measured metrics whose covariance is not known."""
        return outer(self.seen) & np.isnan(self.correlation)

    def take(self, experiments: Array | slice) -> Self:
        return type(self)(*(values[experiments] for values in self))

    def signed(self, signs: Array) -> Self:
        """Turn the metrics with sign -1 round. A metric with sign NaN counts as unmeasured."""
        sd = self.sd * np.abs(signs)
        return type(self)(self.effect * signs, sd, self.correlation * outer(signs))

    def without_north_star(self) -> Self:
        return self.signed(np.r_[np.nan, np.ones(self.effect.shape[1] - 1)])

    def usual_correlation(self) -> Array:
        """The mean of the known correlations, made positive definite."""
        return usual_correlation(self.correlation)

    def among_seen(self, usual: Array) -> Array:
        """`usual` for each experiment, with its unmeasured metrics made independent."""
        return np.where(outer(self.seen), usual, np.eye(len(usual)))

    def completed(self, usual: Array) -> Array:
        """Whole correlation matrices, in which the `usual` entries stand in for the unknown.

        A matrix estimated from few units has directions of almost no variance, which a prediction
        would believe. So, with several candidates, each keeps at least half of its usual variance.
        """
        least = LEAST_VARIANCE if len(usual) > 2 else LEAST_EIGENVALUE
        usual = self.among_seen(usual)
        given = np.where(outer(self.seen) & ~self.unknown, self.correlation, usual)
        # Cholesky's factorization is a quick test of whether any direction falls short.
        short = np.array([dpotrf(matrix)[1] > 0 for matrix in given - least * usual], bool)
        root = np.linalg.cholesky(usual[short])
        unroot = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(unroot @ given[short] @ unroot.mT)
        axes = root @ vectors
        given[short] = axes * np.maximum(values, least)[:, None] @ axes.mT
        return given


def _known_matrices(estimates: Estimates, metrics: Array) -> Array:
    """Ω_k among some metrics, at any level of knowledge."""
    if estimates.covariance is not None:
        return estimates.covariance[:, metrics[:, None], metrics]
    omega = np.full((len(estimates.effect), len(metrics), len(metrics)), np.nan)
    if 0 in metrics:
        omega[:, 0] = omega[:, :, 0] = estimates.north_star_covariance[:, metrics]
    np.einsum("kii->ki", omega)[:] = estimates.variance[:, metrics]
    return omega
