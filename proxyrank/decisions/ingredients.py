"""What a proxy can be made of: the usable metrics, their posterior, and their sampling errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Array
from proxyrank.decisions import weights as weighting
from proxyrank.decisions.readings import Readings, outer
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError, listing, need_seed
from proxyrank.io.naming import find_name
from proxyrank.models.hierarchical.composites import TOLERANCE
from proxyrank.models.hierarchical.effect_draws import TrueEffects, true_effects
from proxyrank.models.hierarchical.preparation import can_be_modelled

# As many posterior draws as fill this many matrix entries, within these limits.
DRAW_CELLS, DRAW_LIMITS = 4_000_000, (200, 2000)


class Ingredients(NamedTuple):
    """The metrics that a proxy is made of. In the matrices, the north star comes first."""

    metrics: list[str]
    draws: TrueEffects
    mixing: Array  # (metric, base metric)
    readings: Readings
    sd: Array  # standard errors in a test of the chosen size
    correlation: Array

    @property
    def sigma(self) -> Array:
        """Draws of the true effects' covariance, at the archive's mean effect scale."""
        mixing = np.zeros(np.add(self.mixing.shape, 1))
        mixing[0, 0], mixing[1:, 1:] = 1, self.mixing
        return self.draws.scale.mean() * mixing @ self.draws.covariance @ mixing.T

    @property
    def omega(self) -> Array:
        return self.correlation * outer(self.sd)

    def quality(self, weights: Array) -> Array:
        """The posterior mean and 90% interval."""
        draws = weighting.quality(weights, self.sigma, self.omega)
        return np.r_[draws.mean(), np.quantile(draws, [0.05, 0.95])]


def gather_ingredients(
    archive: Archive, candidates: Sequence[str] | None, size: float, nonnegative: bool, seed: int
) -> Ingredients:
    if not 0 < size < np.inf:
        raise InputError(f"the size is {size:g}. Give a positive multiple of the median test's.")
    need_seed(seed)
    archive.check_rankable()
    if not can_be_modelled(archive.estimates):
        raise CannotRun(
            f"no candidate was measured beside {archive.north_star!r} in {MIN_EXPERIMENTS} "
            "experiments. Add experiments."
        )
    count = int(np.clip(DRAW_CELLS // len(archive.metrics) ** 2, *DRAW_LIMITS))
    draws = true_effects(archive.estimates, draws=count, seed=seed)
    mixing = pd.DataFrame(draws.weights, archive.candidates).dropna()
    if candidates is not None:
        mixing = _named(mixing, candidates, archive)
    elif archive.level == "full":
        mixing = mixing.loc[[archive.metrics[m] for m in draws.metrics[1:]]]
    if archive.level == "full":
        _refuse_redundant(mixing, draws)
    else:
        variance = archive.variance.sel(metric=mixing.index.values).median("experiment").values
        mixing = mixing.iloc[[_best_single(draws, mixing.values, variance / size, nonnegative)]]
    readings = Readings.of(archive, [archive.north_star, *mixing.index])
    sd = np.sqrt(np.nanmedian(readings.sd**2, 0) / size)
    return Ingredients(
        mixing.index.tolist(), draws, mixing.values, readings, sd, readings.usual_correlation()
    )


def _named(mixing: pd.DataFrame, candidates: Sequence[str], archive: Archive) -> pd.DataFrame:
    given = [candidates] if isinstance(candidates, str) else candidates
    names = [find_name(name, archive.candidates, "candidate", "the archive") for name in given]
    if not names:
        raise InputError(f"`candidates` is empty. Name some of {listing(archive.candidates)}.")
    if scarce := [name for name in names if name not in mixing.index]:
        raise CannotRun(
            f"{listing(scarce)} was measured beside the north star in too few experiments. Leave "
            "it out."
        )
    return mixing.loc[list(dict.fromkeys(names))]


def _refuse_redundant(mixing: pd.DataFrame, draws: TrueEffects) -> None:
    rows = mixing.values * np.sqrt(np.diag(draws.covariance.mean(0))[1:])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    if np.linalg.matrix_rank(rows, tol=TOLERANCE) < len(rows):
        raise InputError(
            f"one of {listing(mixing.index)} is a weighted sum of the others. Leave it out."
        )


def _best_single(draws: TrueEffects, mixing: Array, variance: Array, nonnegative: bool) -> int:
    """The row with the highest quality. Unless `nonnegative`, a candidate may be turned round."""
    sigma = draws.scale.mean() * draws.covariance.mean(0)
    merit = mixing @ sigma[0, 1:] / np.sqrt(np.vecdot(mixing @ sigma[1:, 1:], mixing) + variance)
    return int(np.argmax(merit if nonnegative else np.abs(merit)))
