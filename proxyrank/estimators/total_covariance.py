"""Total covariance (Bibaut et al. 2024): subtract the mean Ω_k from the effects' sample moments."""

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.sample import Sample, kernel
from proxyrank.estimators.score import Faults, Undefined


def denoised(s: Sample) -> tuple[Array, Array, Array]:
    """σ̂_x² = s_xx - v̄x,  Σ̂_xy = s_xy - c̄,  σ̂_y² = s_yy - v̄y"""
    return s.sxx - s.mean(s.vx), s.sxy - s.mean(s.c), s.syy - s.mean(s.vy)


@kernel(needs_covariance=True)
def tc_slope(s: Sample) -> tuple[Array, Faults]:
    """Σ̂_xy / σ̂_x²"""
    xx, xy, _ = denoised(s)
    return xy / xx, {Undefined.CANDIDATE_VARIANCE: xx <= 0}


@kernel(needs_covariance=True)
def pda(s: Sample) -> tuple[Array, Faults]:
    """Σ̂_xy / σ̂_x, the partially de-noised alignment: `tc_rho` without its fragile σ̂_y."""
    xx, xy, _ = denoised(s)
    return xy / np.sqrt(xx), {Undefined.CANDIDATE_VARIANCE: xx <= 0}


@kernel(needs_covariance=True)
def tc_rho(s: Sample) -> tuple[Array, Faults]:
    """Σ̂_xy / (σ̂_x σ̂_y), where that lies in [-1, 1]."""
    xx, xy, yy = denoised(s)
    rho = xy / np.sqrt(xx * yy)
    return rho, variance_faults(xx <= 0, yy <= 0) | {Undefined.OUT_OF_RANGE: np.abs(rho) > 1}


def variance_faults(candidate: Array, north_star: Array) -> dict[Undefined, Array]:
    """Why a correlation is undefined, from where each true-effect variance is not positive."""
    return {
        Undefined.BOTH_VARIANCES: candidate & north_star,
        Undefined.CANDIDATE_VARIANCE: candidate,
        Undefined.NORTH_STAR_VARIANCE: north_star,
    }
