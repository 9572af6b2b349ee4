"""Reference statistics, which do not look at how the effects vary together across experiments."""

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.sample import Sample, kernel
from proxyrank.estimators.score import Faults

CRITICAL_Z = 1.96


@kernel(needs_covariance=True)
def obs_corr(s: Sample) -> tuple[Array, Faults]:
    """c̄ / √(v̄x v̄y), the sampling-error correlation."""
    return s.mean(s.c) / np.sqrt(s.mean(s.vx) * s.mean(s.vy)), {}


@kernel(needs_covariance=True)
def obs_cov(s: Sample) -> tuple[Array, Faults]:
    """c̄, the sampling-error covariance."""
    return s.mean(s.c), {}


@kernel(needs_covariance=False)
def share_significant(s: Sample) -> tuple[Array, Faults]:
    """The share of experiments with |x| / √vx > 1.96."""
    return s.mean(s.x**2 > CRITICAL_Z**2 * s.vx), {}
