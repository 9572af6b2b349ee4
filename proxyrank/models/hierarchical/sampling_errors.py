"""Whole, positive definite matrices Ω_k from what an archive knows of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proxyrank.archive import Array, Estimates, mean_of_known
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks

# The sampling variance that stands for "not measured", in standard units.
UNMEASURED = 1e12

# The least eigenvalue of a sampling-error correlation matrix.
LEAST_EIGENVALUE = 1e-3

# How far an experiment's error variance may lie from the archive's, in any direction, relatively.
LARGEST_DEPARTURE = 0.5


@dataclass(frozen=True)
class SamplingErrors:
    """The candidates' errors. Given the north star's error, their covariance is S_k P_k S_k.

    So Ω_xx,k = c_k c_k' / vy_k + S_k P_k S_k, with S_k diagonal and P_k a correlation matrix. An
    archive of pairs gives everything but P, and one of variances has r = 0 here: the second stage
    takes r as a parameter.
    """

    sd: Array  # (experiment, base metric); zero where not measured
    correlation: Array  # r_k, with the north star's error: (experiment, base metric)
    between: Array | None  # correlations (experiment or 1, base metric, base metric), if known

    @cached_property
    def partial_sd(self) -> Array:
        """The diagonal of S_k."""
        return self.sd * np.sqrt(1 - self.correlation**2)

    def covariance(self, rows: slice, partial: Array) -> Array:
        """Ω_xx,k for some experiments, with `partial` for P where the archive lacks it."""
        sd = self.sd[rows]
        if self.between is None:
            omega = _outer(self.partial_sd[rows])
            omega *= partial
            omega += _outer(sd * self.correlation[rows])
        else:
            omega = _outer(sd)
            omega *= self.between if len(self.between) == 1 else self.between[rows]
        np.einsum("kii->ki", omega)[sd == 0] = UNMEASURED
        return omega


def sampling_errors(estimates: Estimates) -> SamplingErrors:
    """Unknown correlations take the archive's mean, and outlying ones are drawn toward it.

    A matrix estimated from few units has directions of almost no variance, or of less than none if
    it was assembled pair by pair, and a likelihood would believe them.
    """
    sd = np.sqrt(estimates.variance)
    known = np.nan_to_num(sd[:, 1:])
    if estimates.covariance is not None:
        matrices = _steadied_matrices(estimates.covariance / _outer(sd))
        with_north_star = np.broadcast_to(matrices[:, 0, 1:], known.shape)
        return SamplingErrors(known, with_north_star, matrices[:, 1:, 1:])
    correlation = (estimates.north_star_covariance / sd / sd[:, :1])[:, 1:]
    typical = mean_of_known(correlation, 0)
    if estimates.level == "pairs":
        typical = np.where(np.isnan(typical), mean_of_known(typical, 0), typical)
    departure = np.nan_to_num(correlation - typical)
    departure *= _kept(np.linalg.norm(departure, axis=1))[:, None]
    limit = 1 - LEAST_EIGENVALUE
    return SamplingErrors(known, np.clip(np.nan_to_num(typical) + departure, -limit, limit), None)


def _steadied_matrices(correlation: Array) -> Array:
    mean = mean_of_known(correlation, 0)
    departure = np.nan_to_num(correlation - mean, copy=False)
    values, vectors = np.linalg.eigh(np.nan_to_num(mean))
    values = np.maximum(values, max(LEAST_EIGENVALUE, -values[0]))
    typical = vectors * values @ vectors.T
    if np.abs(departure).max() < LEAST_EIGENVALUE**2:
        return typical[None]
    whiten = vectors / np.sqrt(values)
    for rows in blocks(len(departure), typical.size, MEMORY_CELLS):
        relative = whiten.T @ departure[rows] @ whiten
        departure[rows] *= _kept(np.abs(np.linalg.eigvalsh(relative)).max(1))[:, None, None]
    return departure + typical


def _kept(departure: Array) -> Array:
    return LARGEST_DEPARTURE / np.maximum(departure, LARGEST_DEPARTURE)


def _outer(values: Array) -> Array:
    return values[:, :, None] * values[:, None, :]
