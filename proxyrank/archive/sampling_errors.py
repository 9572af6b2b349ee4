"""Sampling covariances made fit for a likelihood: moderated, whole and positive definite.

An Ω_k from few units is an estimate. Taken as known, its chance directions of small variance make
noise look like signal. So it is drawn toward the archive's usual Ω by empirical Bayes, as far as
the Ω_k differ by no more than their degrees of freedom explain (Smyth 2004).
"""

import numpy as np
from scipy.special import digamma, polygamma

from proxyrank.archive.estimates import Array, mean_of_known

# The least eigenvalue of the usual sampling-error correlation matrix.
LEAST_EIGENVALUE = 1e-3

# An experiment's least eigenvalue is at least this share of the usual one. Matrices that were
# assembled pair by pair can fall below it, or below zero.
LEAST_SHARE = 0.1


def outer(values: Array) -> Array:
    return values[..., :, None] * values[..., None, :]


def moderated_variances(variance: Array, df: Array) -> tuple[Array, Array]:
    """Variances (experiment, metric), and the degrees of freedom that they then have.

    The usual variance falls as the number of units. `df` is inf where Ω_k is known.
    """
    estimated = np.isfinite(df)
    if not estimated.any():
        return variance, df
    n = np.where(estimated, df, np.nan)[:, None]
    units = n + 2
    log_variance = np.log(variance * units) - digamma(n / 2) + np.log(n / 2)
    centre = mean_of_known(log_variance, 0)
    excess = mean_of_known((log_variance - centre) ** 2 - polygamma(1, n / 2), 0)
    prior_df = _prior_df(excess / 2)
    moderated = (prior_df * np.exp(centre) / units + n * variance) / (prior_df + n)
    return np.where(estimated[:, None], moderated, variance), df + np.median(prior_df)


def usual_correlation(correlation: Array) -> Array:
    """The mean over experiments (axis 0) of the known correlations, made positive definite."""
    identity = np.eye(correlation.shape[-1], dtype=bool)
    values, vectors = np.linalg.eigh(
        np.where(identity, 1, np.nan_to_num(mean_of_known(correlation, 0)))
    )
    # A negative eigenvalue shows how large the error in the others is.
    values = np.maximum(values, np.maximum(LEAST_EIGENVALUE, -values[..., :1]))
    usual = vectors * values[..., None, :] @ vectors.mT
    return usual / outer(np.sqrt(np.diagonal(usual, axis1=-2, axis2=-1)))


def moderated_correlations(correlation: Array, usual: Array, df: Array) -> Array:
    """Matrices (experiment, ..., metric, metric), with `usual` in place of any unknown entry."""
    size = usual.shape[-1]
    departure = np.nan_to_num(correlation - usual)
    df = df.reshape(-1, *[1] * (usual.ndim))
    # The variance of a correlation r from n degrees of freedom is about (1 - r²)² / n.
    unit_variance = np.isfinite(correlation) * (1 - usual**2) ** 2
    excess = (departure**2 - unit_variance / df).sum() / max(unit_variance.sum(), LEAST_EIGENVALUE)
    departure /= 1 + np.maximum(_prior_df(excess), size) / df

    least = np.linalg.eigvalsh(usual)[..., 0]
    fall = least - np.linalg.eigvalsh(usual + departure)[..., 0]
    allowed = (1 - LEAST_SHARE) * least
    return usual + departure * (allowed / np.maximum(fall, allowed))[..., None, None]


def _prior_df(excess: Array) -> Array:
    """From the true spread among the Ω_k. Where none shows, a large number stands for infinity."""
    return 1 / np.fmax(excess, 1e-3)
