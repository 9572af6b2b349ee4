"""Covariance matrices taken apart and put together. Metric 0 is the north star."""

from typing import NamedTuple, Self

import numpy as np

from proxyrank.archive import Array

# Eigenvalues of a correlation matrix below this are rounding: the matrix is singular.
NULL = 1e-10


def correlation_of(covariance: Array) -> tuple[Array, Array]:
    """The correlation matrix and the standard deviations. A constant is uncorrelated with all."""
    sd = np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 0))
    scale = np.where(sd > 0, sd, np.inf)
    correlation = covariance / scale[..., :, None] / scale[..., None, :]
    diagonal = np.arange(sd.shape[-1])
    correlation[..., diagonal, diagonal] = 1
    return correlation, sd


def root_of(covariance: Array) -> Array:
    """R with R R' = the covariance, which may be singular. Negative eigenvalues are dropped.

    R is continuous in the covariance, so that similar worlds make similar archives of one seed.
    """
    correlation, sd = correlation_of(covariance)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.where(values > NULL, values, 0))[..., None, :] @ vectors.mT
    return np.asarray(root * (sd / np.linalg.norm(root, axis=-1))[..., None])


class Loadings(NamedTuple):
    """A covariance as  x_j / sd_j = ρ_j y / sd_y + √(1 - ρ_j²) e_j,  with e independent of y.

    Any ρ within ±1 gives a valid matrix, so ρ can be changed freely.
    """

    sd: Array  # (metric,)
    rho: Array  # (metric - 1,)
    residual: Array  # the correlation matrix of e

    @classmethod
    def of(cls, covariance: Array) -> Self:
        correlation, sd = correlation_of(covariance)
        rho = correlation[0, 1:]
        root = root_of(correlation_of(correlation[1:, 1:] - np.outer(rho, rho))[0])
        return cls(sd, rho, root @ root.T)

    def covariance(self) -> Array:
        loading, rest = np.append(1, self.rho), np.sqrt(np.maximum(1 - self.rho**2, 0))
        correlation = np.outer(loading, loading)
        correlation[1:, 1:] += self.residual * np.outer(rest, rest)
        return correlation * np.outer(self.sd, self.sd)


def within_unit(rho: Array, knee: float = 0.85) -> Array:
    """Bend values beyond ±knee to lie within ±1. Clipping would tie them; this keeps the order."""
    beyond = np.maximum(np.abs(rho) - knee, 0)
    return np.asarray(rho - np.sign(rho) * beyond**2 / (beyond + 1 - knee))
