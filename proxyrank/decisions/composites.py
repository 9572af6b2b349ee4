"""Every equal-weight composite of a few base metrics, and the Pareto front among them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import Archive, Array, Estimates
from proxyrank.diagnostics import resampling
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError
from proxyrank.estimators import CRITICAL_Z
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks
from proxyrank.io.naming import find_name
from proxyrank.models.preparation import can_be_modelled, prepare
from proxyrank.models.ranking_rule import verdict
from proxyrank.models.two_stage import bayes
from proxyrank.progress import progress_bar
from proxyrank.ranking import ranks
from proxyrank.scoring.scores import Scale

MOST_COMPOSITES = 100_000


def base_metrics(archive: Archive) -> list[str]:
    """The candidates that are not weighted sums of others, and are measured often enough."""
    archive.check_rankable()
    if archive.level != "full" or not can_be_modelled(archive.estimates):
        raise CannotRun(
            "composites take experiments with the sampling covariances between candidates. Build "
            "the archive from unit-level rows with `summarize`."
        )
    return [archive.metrics[m] for m in prepare(archive.estimates).metrics[1:]]


def composite_count(metrics: int, largest: int) -> int:
    return sum(math.comb(metrics, size) for size in range(2, min(largest, metrics) + 1))


def equal_weight_composites(
    archive: Archive,
    metrics: Sequence[str] | None = None,
    *,
    largest: int = 6,
    scale: Scale = "standardized",
) -> pd.DataFrame:
    """The mean of every subset of two to `largest` metrics, for `Archive.with_composites`.

    Args:
        metrics: By default, the base metrics.
        scale: `standardized` first divides each metric by the root of its mean sampling variance,
            so that units do not matter. `raw` suits metrics that already share a unit.
    """
    return _subsets(archive, metrics, range(2, largest + 1), scale)


def rank_composites(
    archive: Archive,
    metrics: Sequence[str] | None = None,
    *,
    largest: int = 6,
    scale: Scale = "standardized",
    directionality: Literal["bayes", "ols_r"] = "bayes",
    resamples: int = 100,
    seed: int = 0,
) -> xr.Dataset:
    """Rank the metrics and all their `equal_weight_composites`.

    Args:
        directionality: The front's second axis. `ols_r` is the paper's, and keeps sampling error.
        resamples: Bootstrap resamples of the experiments. `bayes` is refitted to each.

    Returns:
        By `candidate`: its number of `parts`; its `bayes` `score` and `rank`; its `sensitivity`,
        the share of experiments in which it is significant; its `directionality`; whether it is on
        the Pareto `front` of those two; and its `stability`, the share of resamples in which it
        is. If the archive cannot rank (`attrs["can_rank"]`), there is no rank and no front.
    """
    if directionality not in ("bayes", "ols_r"):
        raise InputError(f"there is no directionality {directionality!r}. Choose bayes or ols_r.")
    subsets = _subsets(archive, metrics, range(1, largest + 1), scale)
    rows = subsets.reindex(columns=archive.metrics, fill_value=0).to_numpy()
    estimates = replace(archive.estimates, weights=rows)
    counts = resampling.bootstrap(archive.parents, resamples, np.random.default_rng(seed))
    counts = np.vstack([np.ones(counts.shape[1]), counts])  # the archive itself comes first

    sensitivity, direction = _observed(estimates, counts)
    score = bayes(estimates)[-len(rows) :]
    if directionality == "bayes":
        direction[0] = score
        for i in progress_bar(range(1, len(counts)), label="Resampling the front"):
            picked = np.repeat(np.arange(counts.shape[1]), counts[i].astype(int))
            direction[i] = bayes(estimates.take(picked))[-len(rows) :]
    ruling = verdict(archive.estimates)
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
        {"can_rank": ruling["can_rank"], "reason": ruling["reason"], "axis": directionality},
    )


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


def _subsets(
    archive: Archive, metrics: Sequence[str] | None, sizes: range, scale: Scale
) -> pd.DataFrame:
    if scale not in ("standardized", "raw"):
        raise InputError(f"there is no scale {scale!r}. Choose 'standardized' or 'raw'.")
    names = base_metrics(archive)
    if metrics is not None:
        known = archive.metrics[1:]
        names = list(dict.fromkeys(find_name(m, known, "metric", "the archive") for m in metrics))
    count = composite_count(len(names), sizes.stop - 1)
    if count == 0:
        raise CannotRun("a composite has at least two metrics. Give more, or raise `largest`.")
    if count > MOST_COMPOSITES:
        raise CannotRun(
            f"{len(names)} metrics make {count:,} composites of up to {sizes.stop - 1}, and the "
            f"limit is {MOST_COMPOSITES:,}. Lower `largest`, or name fewer metrics."
        )
    members = [s for size in sizes[: len(names)] for s in combinations(range(len(names)), size)]
    weights = np.zeros((len(members), len(names)))
    for row, parts in zip(weights, members, strict=True):
        row[list(parts)] = 1 / len(parts)
    if scale == "standardized":
        weights /= np.sqrt(archive.data["variance"].to_pandas()[names].mean().fillna(1).values)
    return pd.DataFrame(weights, [" + ".join(names[m] for m in parts) for parts in members], names)


def _observed(estimates: Estimates, counts: Array) -> Array:
    """`share_significant` and `ols_r` of the composites, (2, resample, composite)."""
    assert estimates.weights is not None
    found = np.empty((2, len(counts), len(estimates.weights)))
    widest = max(counts.shape[1], estimates.effect.shape[1] ** 2)
    parts = list(blocks(len(estimates.weights), widest, 4 * MEMORY_CELLS))
    for rows in progress_bar(parts, label="Scoring composites"):
        pairs = replace(estimates, weights=estimates.weights[rows]).pairs(standardized=False)
        x, y, vx = (values[estimates.effect.shape[1] - 1 :] for values in pairs[:3])
        sxy, sxx, syy = (resampling.covariance(a, b, counts) for a, b in ((x, y), (x, x), (y, y)))
        found[0, :, rows] = resampling.mean((x**2 > CRITICAL_Z**2 * vx) + 0 * x, counts)
        found[1, :, rows] = sxy / np.sqrt(np.where(sxx * syy > 0, sxx * syy, np.nan))
    return found
