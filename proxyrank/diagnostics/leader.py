"""Whether the leading candidate holds in every area and period.

A rank test picks the attributes that look uneven, and the group model then judges those. It is
fitted to the leader and a few other metrics, which help to tell which metric has departed.
"""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtr

from proxyrank import models
from proxyrank.archive import Archive, Array
from proxyrank.diagnostics import strata
from proxyrank.diagnostics.definitions import normal_scores
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError
from proxyrank.io.groups import MIN_TESTS, areas
from proxyrank.ranking.by_group import PERIOD, Partition, partition, rank_by

COMPANIONS = 3
# So many attributes are fitted at most, if the chance of their looking so uneven is below this.
MOST_FITS, SCREEN = 3, 0.1
SAMPLING = {"chains": 2, "warmup": 20, "draws": 100, "rounds": 1, "progress": False}


def leader_by_group(
    archive: Archive, scores: Array, *, seed: int = 0, priors: models.Priors | None = None
) -> xr.Dataset:
    """The leader's ρ in the groups of each attribute that looks uneven.

    Args:
        scores: Each candidate's score on the whole archive.

    Returns:
        By `group`: its `attribute`, and `score`, `lower`, `upper`, `others`, `differs` and
        `experiments` as from `rank(by=)`. There are no groups if nothing looks uneven. The
        attributes name the `leader`, and all that was `checked`.
    """
    partitions = []
    for name in dict.fromkeys([*(area.attribute for area in areas(archive)), PERIOD]):
        with suppress(InputError):  # it does not divide the experiments into a few groups
            partitions.append(partition(archive, name))
    if not partitions:
        raise CannotRun("give the experiments a `domain` or a `date`.")
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    companions = order[1:][strata.base_metrics(archive)[order[1:]]][:COMPANIONS]
    few = _only(archive, np.r_[order[0], companions])

    chances = np.array([_chance_of_unevenness(few, parts) for parts in partitions])
    columns = ["score", "lower", "upper", "others", "differs", "experiments"]
    found = []
    for index in np.argsort(chances)[: min(MOST_FITS, (chances < SCREEN).sum())]:
        with warnings.catch_warnings(action="ignore", category=models.ConvergenceWarning):
            ranking = rank_by(few, partitions[index], seed=seed, priors=priors, **SAMPLING)
        by, own = ranking.attrs["by"], ranking[columns].isel(candidate=0, drop=True)
        own = own.swap_dims({by: "place"}).drop_vars(by).rename(place="group")
        found.append(own.assign(attribute=("group", [partitions[index].name] * own.sizes["group"])))
    result = xr.concat(found, "group").drop_attrs() if found else xr.Dataset()
    return result.assign_attrs(leader=few.candidates[0], checked=[p.name for p in partitions])


def _only(archive: Archive, candidates: Array) -> Archive:
    """Some candidates as plain metrics, with all that is known of their sampling covariances."""
    given, columns = archive.estimates, np.r_[0, 1 + candidates]
    plain = given.expanded
    errors: dict[str, Any] = {"variance": plain.variance[:, columns]}
    if given.covariance is not None:
        own = np.eye(given.effect.shape[1])
        weights = (own if given.weights is None else np.vstack([own, given.weights]))[columns]
        whole = weights @ np.nan_to_num(given.covariance) @ weights.T
        used = (weights != 0).astype(float)
        errors = {"covariance": np.where(used @ np.isnan(given.covariance) @ used.T, np.nan, whole)}
    elif given.level == "pairs":
        errors["covariance"] = plain.north_star_covariance[:, columns]
    names = np.array([archive.north_star, *archive.candidates])[columns].tolist()
    return Archive.from_arrays(
        plain.effect[:, columns],
        **errors,
        metrics=names,
        north_star=archive.north_star,
        attributes=given.design,
    )


def _chance_of_unevenness(few: Archive, parts: Partition) -> float:
    """How often chance would set a group so far apart, in how the leader moves with the others."""
    scores = normal_scores(few.estimates.effect)
    products = np.delete(scores * scores[:, [1]], 1, axis=1)
    known = np.isfinite(products)
    total = np.maximum(known.sum(0), 1)
    centred = np.where(known, products - np.nansum(products, 0) / total, 0)
    members = 1.0 * (np.arange(len(parts.groups))[:, None] == parts.code)
    count = members @ known
    variance = (centred**2).sum(0) / total * count * (1 - count / total)
    tested = (count >= MIN_TESTS) & (variance > 0)
    z = np.abs(members @ centred)[tested] / np.sqrt(variance[tested])
    return float(2 * ndtr(-z.max()) * z.size) if z.size else 1.0
