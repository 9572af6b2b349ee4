"""The classical estimators. Each takes `Pairs` with any batch axes and returns a `Score`."""

from proxyrank.estimators.deming import deming_cov_slope, deming_slope
from proxyrank.estimators.least_squares import ols_r, ols_slope
from proxyrank.estimators.random_effects import re_rho
from proxyrank.estimators.reference import CRITICAL_Z, obs_corr, obs_cov, share_significant
from proxyrank.estimators.sample import Kernel, Sample, kernel
from proxyrank.estimators.score import Score, Undefined
from proxyrank.estimators.total_covariance import pda, tc_rho, tc_slope

__all__ = [
    "CRITICAL_Z",
    "Kernel",
    "Sample",
    "Score",
    "Undefined",
    "deming_cov_slope",
    "deming_slope",
    "kernel",
    "obs_corr",
    "obs_cov",
    "ols_r",
    "ols_slope",
    "pda",
    "re_rho",
    "share_significant",
    "tc_rho",
    "tc_slope",
]
