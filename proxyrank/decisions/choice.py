"""Choosing a proxy from an archive."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Array
from proxyrank.decisions import weights as weighting
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.experience import Experience
from proxyrank.decisions.prediction import distance
from proxyrank.decisions.proxy import Proxy, ProxyWarning
from proxyrank.decisions.readings import Readings, outer
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError, listing
from proxyrank.io.naming import find_name
from proxyrank.models.composites import TOLERANCE
from proxyrank.models.effect_draws import TrueEffects, true_effects
from proxyrank.models.preparation import can_be_modelled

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


def choose(
    archive: Archive,
    *,
    candidates: Sequence[str] | None = None,
    size: float = 1.0,
    nonnegative: bool = False,
    seed: int = 0,
) -> Proxy:
    """The proxy whose reading in a new test best tracks that test's true north-star effect.

    It is a weighted composite if the archive knows the covariances between candidates, and the
    best single candidate if not. If the archive cannot rank its candidates, or the proxy's quality
    could be zero, it is not `established`: it warns, and has no threshold and no decisions.

    Args:
        archive: Past experiments.
        candidates: Use only these. All the others still inform the model.
        size: The units in a new test, as a multiple of those in the archive's median test.
        nonnegative: Give no metric a negative weight.
        seed: Fixes the posterior draws.
    """
    parts = _ingredients(archive, candidates, size, nonnegative, seed)
    weight = weighting.best_weights(parts.sigma.mean(0), parts.omega, nonnegative=nonnegative)
    if not weight.any():
        raise CannotRun(
            f"none of {listing(parts.metrics)} moves with {archive.north_star!r}, so no weight can "
            "be positive. Allow negative weights, or declare the metrics where lower is better."
        )
    model = EffectModel.of(parts.draws).through(parts.mixing)
    readings = parts.readings
    values = np.where(readings.seen[:, 1:], readings.effect[:, 1:], model.mean) @ weight
    proxy = Proxy(
        north_star=archive.north_star,
        metrics=parts.metrics,
        can_rank=parts.draws.verdict["can_rank"],
        reason=parts.draws.verdict["reason"],
        size=float(size),
        weight=weight,
        quality=parts.quality(weight),
        span=np.array([values.min(), values.max()]),
        standard_error=parts.sd[1:],
        error_correlation=parts.correlation,
        knows_errors=bool(np.isfinite(readings.correlation[:, 0, 1:]).any()),
        model=model,
        experience=Experience.of(readings, distance(model, readings, parts.correlation)),
        recipes={
            name: _recipe(archive, name) for name in parts.metrics if name in archive.composites
        },
        lower_is_better=archive.settings.get("lower_is_better", []),
        relative=archive.settings.get("relative"),
    )
    if proxy.caveat:
        warnings.warn(proxy.caveat, ProxyWarning, stacklevel=2)
    return proxy


def compare_weights(
    archive: Archive, *, candidates: Sequence[str] | None = None, size: float = 1.0, seed: int = 0
) -> xr.Dataset:
    """The weights of `choose` beside the total-covariance and LIMLK weights of Bibaut et al.

    Those two estimate the slopes of true effects, from the experiments that measure every metric.

    Returns:
        The `weight` by `weighting` and `metric`. By `weighting`: its `quality` under the posterior
        in a test of this size, with a 90% interval, `lower` and `upper`; and a `remark`, which is
        the reason if the weights are undefined. Unless `attrs["can_rank"]`, none is established.
    """
    if archive.level != "full":
        raise CannotRun(
            "weighing several candidates takes the sampling covariances between them. Build the "
            "archive from unit-level rows with `summarize`."
        )
    parts = _ingredients(archive, candidates, size, False, seed)
    sigma = parts.sigma.mean(0)
    found = {
        "posterior": (weighting.best_weights(sigma, parts.omega), ""),
        "nonnegative": (weighting.best_weights(sigma, parts.omega, nonnegative=True), ""),
        **_moment_weights(parts.readings),
    }
    weight = np.array([weight for weight, _ in found.values()])
    quality = np.array([parts.quality(row if row.any() else np.nan * row) for row in weight])
    columns = {
        "weight": (("weighting", "metric"), weight),
        **{
            name: ("weighting", quality[:, i])
            for i, name in enumerate(("quality", "lower", "upper"))
        },
        "remark": ("weighting", [remark for _, remark in found.values()]),
    }
    coords = {"weighting": list(found), "metric": parts.metrics}
    return xr.Dataset(columns, coords, {"can_rank": parts.draws.verdict["can_rank"]})


def _ingredients(
    archive: Archive, candidates: Sequence[str] | None, size: float, nonnegative: bool, seed: int
) -> Ingredients:
    if not 0 < size < np.inf:
        raise InputError(f"the size is {size:g}. Give a positive multiple of the median test's.")
    if seed < 0:
        raise InputError(f"the seed {seed} is negative. Use zero or more.")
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


def _recipe(archive: Archive, composite: str) -> dict[str, float]:
    weights = archive.data["weights"].sel(composite=composite).to_series()
    return weights[weights != 0].to_dict()


def _moment_weights(readings: Readings) -> dict[str, tuple[Array, str]]:
    """Each of Bibaut et al.'s weights, with a remark."""
    whole = readings.take(np.flatnonzero(np.isfinite(readings.correlation).all((1, 2))))
    count, size = whole.effect.shape

    def undefined(reason: str) -> dict[str, tuple[Array, str]]:
        return dict.fromkeys(("total_covariance", "limlk"), (np.full(size - 1, np.nan), reason))

    if count <= size:
        return undefined(f"too few experiments ({count}) measure all {size} metrics")
    unit = np.sqrt(np.mean(whole.sd**2, 0))
    observed = np.cov((whole.effect / unit).T)
    omega = np.mean(whole.correlation * outer(whole.sd / unit), 0)
    if np.linalg.eigvalsh(omega)[0] < TOLERANCE**2:
        return undefined("the mean sampling covariance is singular")
    indefinite = np.linalg.eigvalsh((observed - omega)[1:, 1:])[0] <= 0
    remark = "unstable: a corrected variance is negative" if indefinite else ""
    back = unit[0] / unit[1:]
    return {
        "total_covariance": (weighting.total_covariance_weights(observed, omega) * back, remark),
        "limlk": (weighting.limlk_weights(observed, omega) * back, ""),
    }
