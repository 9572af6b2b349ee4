"""What a proxy can be made of: the usable metrics, their posterior, and their sampling errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Array
from proxyrank.archive.base_metrics import can_be_modelled, reduce_to_base
from proxyrank.archive.composites import TOLERANCE
from proxyrank.archive.sampling_errors import outer
from proxyrank.decisions import weights as weighting
from proxyrank.decisions.readings import Readings
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError, listing, need_seed
from proxyrank.io.naming import find_name
from proxyrank.models import Priors, TrueEffects, fit, priors_of, true_effects, true_effects_of


class Fitting(NamedTuple):
    """Where the draws come from: a given posterior, a short run if `quick`, or else a full fit."""

    seed: int = 0
    posterior: xr.DataTree | None = None
    priors: Priors | None = None
    quick: bool = False

    def draws(self, archive: Archive) -> TrueEffects:
        if self.posterior is None and self.quick:
            return self.short_run(archive)
        posterior = self.posterior
        if posterior is None:
            posterior = fit(archive, seed=self.seed, priors=self.priors)
        return true_effects_of(archive, posterior, self.seed)

    def short_run(self, archive: Archive, candidates: list[int] | None = None) -> TrueEffects:
        priors = self.for_a_part().priors
        return true_effects(archive.estimates, seed=self.seed, priors=priors, candidates=candidates)

    def for_a_part(self) -> "Fitting":
        """Short runs under the same priors, for some of the experiments."""
        priors = self.priors if self.posterior is None else priors_of(self.posterior)
        return Fitting(self.seed, None, priors, quick=True)


class CandidatePool(NamedTuple):
    """The metrics that a proxy is made of. In the matrices, the north star comes first."""

    metrics: list[str]
    draws: TrueEffects
    mixing: Array  # (metric, base metric)
    readings: Readings
    sd: Array  # standard errors in a test of the chosen size
    correlation: Array

    @property
    def sigma(self) -> Array:
        """Draws of the true effects' covariance over the population of experiments."""
        mixing = np.zeros(np.add(self.mixing.shape, 1))
        mixing[0, 0], mixing[1:, 1:] = 1, self.mixing
        return mixing @ self.draws.covariance @ mixing.T

    @property
    def omega(self) -> Array:
        return self.correlation * outer(self.sd)

    def quality(self, weights: Array) -> Array:
        """The posterior mean and 90% interval."""
        draws = weighting.quality(weights, self.sigma, self.omega)
        return np.r_[draws.mean(), np.quantile(draws, [0.05, 0.95])]


def candidate_pool(
    archive: Archive,
    candidates: Sequence[str] | None,
    size: float,
    nonnegative: bool,
    fitting: Fitting,
) -> CandidatePool:
    """The base metrics, or the `candidates`; without their covariances, the best one alone."""
    if not 0 < size < np.inf:
        raise InputError(f"the size is {size:g}. Give a positive multiple of the median test's.")
    need_seed(fitting.seed)
    archive.check_rankable()
    if not can_be_modelled(archive.estimates):
        raise CannotRun(
            f"no candidate was measured beside {archive.north_star!r} in {MIN_EXPERIMENTS} "
            "experiments. Add experiments."
        )
    names = None if candidates is None else _named(candidates, archive)
    draws = fitting.draws(archive)
    mixing = pd.DataFrame(draws.weights, archive.candidates)
    if names:
        if mixing.loc[names].isna().any(axis=None):  # a wide archive's draws cover only its best
            places = [archive.candidates.index(name) for name in names]
            draws = fitting.short_run(archive, places)._replace(verdict=draws.verdict)
        mixing = pd.DataFrame(draws.weights, archive.candidates).loc[names]
    elif archive.level == "full":
        mixing = mixing.iloc[draws.metrics[1:] - 1]
    mixing = mixing.dropna()
    if archive.level == "full":
        _refuse_redundant(mixing, draws)
    else:
        variance = archive.variance.sel(metric=mixing.index.values).median("experiment").values
        mixing = mixing.iloc[[_best_single(draws, mixing.values, variance / size, nonnegative)]]
    readings = Readings.of(archive, [archive.north_star, *mixing.index])
    sd = np.sqrt(np.nanmedian(readings.sd**2, 0) / size)
    return CandidatePool(
        mixing.index.tolist(), draws, mixing.values, readings, sd, readings.usual_correlation()
    )


def _named(candidates: Sequence[str], archive: Archive) -> list[str]:
    given = [candidates] if isinstance(candidates, str) else candidates
    names = [find_name(name, archive.candidates, "candidate", "the archive") for name in given]
    if not names:
        raise InputError(f"`candidates` is empty. Name some of {listing(archive.candidates)}.")
    weights = pd.DataFrame(reduce_to_base(archive.estimates).weights, archive.candidates).dropna()
    if scarce := [name for name in names if name not in weights.index]:
        raise CannotRun(
            f"{listing(scarce)} was measured beside the north star in too few experiments. Leave "
            "it out."
        )
    return list(dict.fromkeys(names))


def _refuse_redundant(mixing: pd.DataFrame, draws: TrueEffects) -> None:
    rows = mixing.values * np.sqrt(np.diag(draws.covariance.mean(0))[1:])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    if np.linalg.matrix_rank(rows, tol=TOLERANCE) < len(rows):
        raise InputError(
            f"one of {listing(mixing.index)} is a weighted sum of the others. Leave it out."
        )


def _best_single(draws: TrueEffects, mixing: Array, variance: Array, nonnegative: bool) -> int:
    """The row with the highest quality. Unless `nonnegative`, a candidate may be turned round."""
    sigma = draws.covariance.mean(0)
    merit = mixing @ sigma[0, 1:] / np.sqrt(np.vecdot(mixing @ sigma[1:, 1:], mixing) + variance)
    return int(np.argmax(merit if nonnegative else np.abs(merit)))
