"""The uncorrected baselines: least squares on the estimated effects, sampling error and all."""

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.sample import Sample, kernel
from proxyrank.estimators.score import Faults, Undefined


@kernel(needs_covariance=False)
def ols_r(s: Sample) -> tuple[Array, Faults]:
    """s_xy / √(s_xx s_yy)"""
    return s.sxy / (np.sqrt(s.sxx) * np.sqrt(s.syy)), {
        Undefined.CONSTANT_CANDIDATE: s.sxx == 0,
        Undefined.CONSTANT_NORTH_STAR: s.syy == 0,
    }


@kernel(needs_covariance=False)
def ols_slope(s: Sample) -> tuple[Array, Faults]:
    """s_xy / s_xx"""
    return s.sxy / s.sxx, {Undefined.CONSTANT_CANDIDATE: s.sxx == 0}
