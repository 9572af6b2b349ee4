"""Everything that a report is made from."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from proxyrank import diagnostics, models
from proxyrank.archive import Archive
from proxyrank.ranking import CLASSICAL, rank, score
from proxyrank.report.tables import leading

# Candidates that are also looked at one by one.
LEADERS = 3


@dataclass(frozen=True, eq=False)
class Case:
    """An archive and its posterior. Each further result is worked out once, when first read."""

    archive: Archive
    posterior: xr.DataTree
    top: int = 5

    def __post_init__(self) -> None:
        models.check_fitted_to(self.posterior, self.archive)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return models.settings_of(self.posterior)

    @property
    def seed(self) -> int:
        return int(self.settings["sampler"]["seed"])

    @cached_property
    def ranking(self) -> xr.Dataset:
        return rank(self.posterior, top=self.top)

    @cached_property
    def scores(self) -> xr.DataArray:
        return score(self.archive, CLASSICAL)

    @cached_property
    def diagnosis(self) -> xr.DataTree:
        return diagnostics.diagnose(self.archive, self.seed, posterior=self.posterior)

    @cached_property
    def leaders(self) -> list[str]:
        return leading(self.ranking, LEADERS)

    @cached_property
    def one_by_one(self) -> xr.DataTree:
        """The `bivariate` posterior of the leaders."""
        archive, kept = self.archive, {"metric": [self.archive.north_star, *self.leaders]}
        pairs = Archive.from_arrays(
            archive.effect.sel(kept),
            archive.north_star_covariance.sel(kept),
            variance=archive.variance.sel(kept),
            metrics=kept["metric"],
            north_star=archive.north_star,
            experiments=archive.experiments,
        )
        priors = models.priors_of(self.posterior)
        with warnings.catch_warnings(action="ignore", category=models.ConvergenceWarning):
            # The page lists any failed check.
            return models.fit(
                pairs, "bivariate", seed=self.seed, priors=priors, log_likelihood=True
            )
