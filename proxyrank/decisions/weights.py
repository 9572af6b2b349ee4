"""Weights of a composite proxy. In every matrix, metric 0 is the north star."""

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.optimize import nnls

from proxyrank.archive import Array


def quality(weights: Array, sigma: Array, omega: Array) -> Array:
    """w'Σ_xy / √(σ_y² w'(Σ_xx + Ω_xx) w), for Σ with any leading axes.

    This is the correlation of a test's measured composite with its true north-star effect.
    """
    variance = (sigma + omega)[..., 1:, 1:] @ weights @ weights
    return sigma[..., 0, 1:] @ weights / np.sqrt(sigma[..., 0, 0] * variance)


def best_weights(sigma: Array, omega: Array, *, nonnegative: bool = False) -> Array:
    """The weights of the highest `quality` (Tripuraneni et al. 2024).

    At its best scale, a composite's squared error as a linear predictor of τ_y is
    σ_y² (1 - quality²). So least squares finds them: w = (Σ_xx + Ω_xx)⁻¹ Σ_xy if unconstrained.
    """
    total = (sigma + omega)[1:, 1:]
    sd = np.sqrt(np.diag(total))
    root = np.linalg.cholesky(total / np.outer(sd, sd))
    unit = np.sqrt(sigma[0, 0])
    target = solve_triangular(root, sigma[0, 1:] / sd / unit, lower=True)
    found = nnls(root.T, target)[0] if nonnegative else solve_triangular(root.T, target)
    return found * unit / sd


def total_covariance_weights(observed: Array, omega: Array) -> Array:
    """(S_xx - Ω_xx)⁻¹ (S_xy - Ω_xy), with S the covariance of the estimates (Bibaut et al.)."""
    sigma = observed - omega
    return np.linalg.solve(sigma[1:, 1:], sigma[1:, 0])


def limlk_weights(observed: Array, omega: Array) -> Array:
    """-γ_x / γ_y, with γ = Ω^(-1/2) v and v the smallest eigenvector of Ω^(-1/2) S Ω^(-1/2).

    It assumes that the candidates carry the whole effect on the north star (Bibaut et al. 2024).
    """
    gamma = eigh(observed, omega, subset_by_index=(0, 0))[1][:, 0]
    return -gamma[1:] / gamma[0]
