"""Every estimator by name. One that is listed here appears in every command and comparison."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from proxyrank import estimators as classical
from proxyrank.archive import Array, Estimates
from proxyrank.errors import InputError, listing
from proxyrank.estimators import Kernel


@dataclass(frozen=True)
class Estimator:
    """A way to score candidates, higher being better."""

    function: Kernel | Callable[[Estimates], Array]
    quantity: Literal["correlation", "slope", "score"]  # a correlation is on the scale of ρ
    treatment: str  # what it does with the sampling-error covariance

    @property
    def needs_covariance(self) -> bool:
        """Whether it is undefined on an archive that knows only variances."""
        return isinstance(self.function, Kernel) and self.function.needs_covariance


def _bayes(estimates: Estimates) -> Array:
    from proxyrank import models  # which the classical estimators do without

    return models.bayes(estimates)


ESTIMATORS = {
    "ols_r": Estimator(classical.ols_r, "correlation", "kept"),
    "ols_slope": Estimator(classical.ols_slope, "slope", "kept"),
    "deming_slope": Estimator(classical.deming_slope, "slope", "kept; variances corrected"),
    "deming_cov_slope": Estimator(classical.deming_cov_slope, "slope", "partly removed"),
    "tc_slope": Estimator(classical.tc_slope, "slope", "removed"),
    "pda": Estimator(classical.pda, "score", "removed"),
    "tc_rho": Estimator(classical.tc_rho, "correlation", "removed"),
    "re_rho": Estimator(classical.re_rho, "correlation", "modelled"),
    "obs_corr": Estimator(classical.obs_corr, "correlation", "is the score"),
    "obs_cov": Estimator(classical.obs_cov, "score", "is the score"),
    "share_significant": Estimator(classical.share_significant, "score", "not used"),
    "bayes": Estimator(_bayes, "correlation", "modelled, and used as far as it is informative"),
}

CLASSICAL = tuple(name for name, entry in ESTIMATORS.items() if isinstance(entry.function, Kernel))
BASELINE = "ols_r"


def find_estimator(name: str) -> Estimator:
    if name not in ESTIMATORS:
        known = listing(ESTIMATORS, most=len(ESTIMATORS))
        raise InputError(f"there is no estimator {name!r}. Choose one of {known}.")
    return ESTIMATORS[name]
