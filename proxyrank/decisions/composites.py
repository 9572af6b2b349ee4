"""Every equal-weight composite of a few base metrics."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from proxyrank.archive import Archive
from proxyrank.archive.base_metrics import can_be_modelled, reduce_to_base
from proxyrank.decisions.matching import signs
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError
from proxyrank.io.naming import find_name
from proxyrank.ranking.scores import Scale

MOST_COMPOSITES = 100_000


def base_metrics(archive: Archive) -> list[str]:
    """The candidates that are not weighted sums of others, and are measured often enough."""
    archive.check_rankable()
    if archive.level != "full" or not can_be_modelled(archive.estimates):
        raise CannotRun(
            "composites take experiments with the sampling covariances between candidates. Build "
            "the archive from unit-level rows with `summarize`."
        )
    return [archive.metrics[m] for m in reduce_to_base(archive.estimates).metrics[1:]]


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
    return subset_means(archive, metrics, range(2, largest + 1), scale)


def subset_means(
    archive: Archive, metrics: Sequence[str] | None, sizes: range, scale: Scale
) -> pd.DataFrame:
    """Weights (subset, metric) of the mean of every subset of these sizes."""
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
    # The weights apply to an archive's effects. A composite's name shows their signs as measured.
    terms = [
        f"{'-' if sign < 0 else '+'} {name}"
        for name, sign in zip(names, signs(archive.settings, names), strict=True)
    ]
    labels = [
        " ".join(terms[m] for m in parts).removeprefix("+ ") if len(parts) > 1 else names[parts[0]]
        for parts in members
    ]
    return pd.DataFrame(weights, labels, names)
