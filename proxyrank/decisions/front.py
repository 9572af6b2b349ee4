"""The equal-weight composites ranked, and the Pareto front among them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import xarray as xr

from proxyrank import models
from proxyrank.archive import Archive, Array, Estimates
from proxyrank.decisions.composites import subset_means
from proxyrank.diagnostics import resampling
from proxyrank.errors import InputError, need_seed
from proxyrank.estimators import CRITICAL_Z
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks
from proxyrank.progress import progress_bar
from proxyrank.ranking import ranks
from proxyrank.ranking.scores import Scale

# Stability is a share, which takes fewer resamples than the ends of an interval do.
LEAST_RESAMPLES = 10

# Posterior draws behind the scores of what may be a hundred thousand composites.
MOST_DRAWS = 500


def rank_composites(
    archive: Archive,
    metrics: Sequence[str] | None = None,
    *,
    largest: int = 6,
    scale: Scale = "standardized",
    directionality: Literal["bayes", "ols_r"] = "bayes",
    resamples: int = 100,
    seed: int = 0,
    posterior: xr.DataTree | None = None,
) -> xr.Dataset:
    """Rank the metrics and all their `equal_weight_composites`.

    Args:
        directionality: The front's second axis. `ols_r` is the paper's, and keeps sampling error.
        resamples: Bootstrap resamples of the experiments. For `bayes`, each is paired with a
            draw from the posterior.
        posterior: A fit of this archive, to use in place of a new one.

    Returns:
        By `candidate`: its number of `parts`; its `bayes` `score` and `rank`; its `sensitivity`,
        the share of experiments in which it is significant; its `directionality`; whether it is on
        the Pareto `front` of those two; and its `stability`, the share of resamples in which it
        is. If the archive cannot rank (`can_rank`), there is no rank and no front.
    """
    if directionality not in ("bayes", "ols_r"):
        raise InputError(f"there is no directionality {directionality!r}. Choose bayes or ols_r.")
    subsets = subset_means(archive, metrics, range(1, largest + 1), scale)
    rows = subsets.reindex(columns=archive.metrics, fill_value=0).to_numpy()
    estimates = replace(archive.estimates, weights=rows)
    rng = np.random.default_rng(need_seed(seed))
    counts = resampling.bootstrap(archive.parents, resamples, rng, LEAST_RESAMPLES)
    counts = np.vstack([np.ones(counts.shape[1]), counts])  # the archive itself comes first

    sensitivity, direction = _observed(estimates, counts)
    draws = models.true_effects_of(archive, posterior, seed)
    ruling, places = draws.verdict, [archive.candidates.index(name) for name in subsets.columns]
    if np.isnan(draws.weights[places]).any():  # a wide archive's draws cover only its best
        draws = models.true_effects(archive.estimates, seed=seed, candidates=places)
    unscored = subsets.ne(0) @ np.isnan(draws.weights[places, 0])
    weights = subsets.to_numpy() @ np.nan_to_num(draws.weights[places])
    weights[unscored] = np.nan
    rho = np.array(
        [
            models.correlations(each, weights)
            for each in draws.covariance[:: -(-len(draws.mean) // MOST_DRAWS)]
        ]
    )
    score, single = rho.mean(0), np.count_nonzero(rows, axis=1) == 1
    score[single] = models.correlations(draws.covariance, weights[single]).mean(0)  # as in `rank`
    if directionality == "bayes":
        direction[0], direction[1:] = score, rho[rng.integers(len(rho), size=len(counts) - 1)]
    front, withheld = pareto_front(sensitivity, direction), 0 if ruling["can_rank"] else np.nan
    columns = {
        "parts": np.count_nonzero(rows, axis=1),
        "score": score,
        "rank": ranks(score) + withheld,
        "sensitivity": sensitivity[0],
        "directionality": direction[0],
        "front": front[0] & ruling["can_rank"],
        "stability": front[1:].mean(0) + withheld,
    }
    return xr.Dataset(
        {name: ("candidate", values) for name, values in columns.items()},
        {"candidate": subsets.index.tolist()},
        {
            "can_rank": ruling["can_rank"],  # where 0.1.0 had it
            "reason": ruling["reason"],
            "axis": directionality,
            "lower_is_better": list(archive.settings.lower_is_better or ()),
        },
    ).assign(can_rank=ruling["can_rank"])


def pareto_front(first: Array, second: Array) -> Array:
    """Which points (..., point) no other beats on one axis without losing on the other.

    Of identical points only the earliest is kept, and an undefined point never is.
    """
    undefined = np.isnan(first + second)
    first, second = (np.where(undefined, -np.inf, values) for values in (first, second))
    order = np.lexsort((-second, -first))
    best = np.maximum.accumulate(np.take_along_axis(second, order, -1), axis=-1)
    before = np.concatenate([np.full_like(best[..., :1], -np.inf), best[..., :-1]], axis=-1)
    front = np.empty(first.shape, bool)
    np.put_along_axis(front, order, best > before, -1)
    return front


def _observed(estimates: Estimates, counts: Array) -> Array:
    """`share_significant` and `ols_r` of the composites, (2, resample, composite)."""
    assert estimates.weights is not None
    found = np.empty((2, len(counts), len(estimates.weights)))
    widest = max(counts.shape[1], estimates.effect.shape[1] ** 2)
    parts = list(blocks(len(estimates.weights), widest, 4 * MEMORY_CELLS))
    for rows in progress_bar(parts, label="Scoring composites"):
        pairs = replace(estimates, weights=estimates.weights[rows]).pairs(standardized=False)
        x, y, vx = (values[estimates.effect.shape[1] - 1 :] for values in pairs[:3])
        sxx, sxy, syy = resampling.second_moments(x, y, counts)
        found[0, :, rows] = resampling.mean((x**2 > CRITICAL_Z**2 * vx) + 0 * x, counts)
        found[1, :, rows] = sxy / np.sqrt(np.where(sxx * syy > 0, sxx * syy, np.nan))
    return found
