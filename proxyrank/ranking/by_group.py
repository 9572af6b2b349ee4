"""`rank(by=)`: each area's or period's ρ, and whether it differs from that of the others."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from proxyrank import models
from proxyrank.archive import MIN_EXPERIMENTS, Archive, Array
from proxyrank.errors import InputError
from proxyrank.estimators import Undefined
from proxyrank.io import groups as grouping
from proxyrank.io.groups import Group
from proxyrank.io.naming import match_name
from proxyrank.ranking.labelled import rank_scores
from proxyrank.ranking.posterior import rank_draws

PERIOD = "period"
MOST_GROUPS = 50
# A group differs if it is this probable that its ρ lies this far from that of most other groups.
CERTAINTY, MARGIN = 0.95, 0.1
UNMEASURED = "not measured beside the north star in this group"


class Partition(NamedTuple):
    """Groups that share no experiment. One that is in none of them has the code `len(groups)`."""

    name: str
    groups: list[Group]
    code: Array


def partition(archive: Archive, by: str) -> Partition:
    """The experiments by the values of an attribute, or by `period`."""
    archive.check_rankable()
    name = match_name(by, map(str, archive.data.coords)) or by
    if name == "date" or (name == PERIOD and name not in archive.data.coords):
        archive.attribute("date")
        name, found = PERIOD, grouping.consecutive_periods(archive)
    else:
        archive.attribute(name)
        values = sorted(set(grouping.labels(archive, name).tolist()) - {""})
        if len(values) > MOST_GROUPS:
            raise InputError(
                f"{name!r} has {len(values)} values, and at most {MOST_GROUPS} groups can be "
                "compared. Rank by an attribute with fewer, or merge some of them."
            )
        found = [Group(name, value) for value in values]
    groups: list[Group] = []
    code = np.full(len(archive.experiments), -1)
    paired = np.isfinite(archive.estimates.pairs().x)
    informative = paired[paired.sum(1) >= MIN_EXPERIMENTS].any(0)
    for group in found:
        if (informative & (members := group.covers(archive) & (code < 0))).any():
            code[members] = len(groups)
            groups.append(group)
    if len(groups) < 2:
        raise InputError(
            f"{by!r} does not divide the experiments, and a comparison takes two groups. Rank by "
            "another attribute, or by none."
        )
    return Partition(name, groups, np.where(code < 0, len(groups), code))


def rank_by(archive: Archive, parts: Partition, top: int = 5, **fitting: Any) -> xr.Dataset:
    """Fit the group model. `rank` describes the result."""
    if fitting.pop("model", "auto") != "auto":
        raise InputError("ranking by group has a model of its own. Leave out `model`, or `by`.")
    draws = models.fit_groups(archive.estimates, parts.code, **fitting)
    for problem in draws.problems:
        warnings.warn(problem, models.ConvergenceWarning, stacklevel=3)
    count, cell = len(parts.groups), ("group", "candidate")
    members = np.arange(count)[:, None] == parts.code
    experiments = members.astype(int) @ np.isfinite(archive.estimates.pairs().x).T
    rho = np.where(experiments > 0, np.concatenate(draws.rho)[:, :count], np.nan)
    labelled = xr.DataArray(rho, {"candidate": archive.candidates}, ("draw", *cell))

    found = xr.concat([rank_draws(labelled.isel(group=g), top) for g in range(count)], "group")
    others, p_differs = _against_the_others(rho)
    why = np.where(experiments > 0, Undefined.TOO_FEW.value, UNMEASURED)
    verdicts = draws.verdicts[:count]
    found = found.assign(
        others=(cell, others),
        p_differs=(cell, p_differs),
        differs=(cell, p_differs >= CERTAINTY),
        experiments=(cell, experiments),
        reason=(cell, np.where(np.isnan(rho[0]), why, "")),
        can_rank=("group", [verdict["can_rank"] for verdict in verdicts]),
        verdict=("group", [verdict["reason"] for verdict in verdicts]),
    )
    found["rank"] = rank_scores(found["score"]).where(found["can_rank"])
    found = found.assign_coords(
        group=[group.label for group in parts.groups],
        place=("group", [str(group) for group in parts.groups]),
    )
    name = "group" if parts.name in found.variables else parts.name
    unplaced = int((parts.code == count).sum())
    note = (
        f"{unplaced} experiments have no {parts.name}, or one in which the north star was never "
        "measured. They form one more group, which is not shown."
    )
    found.attrs |= {
        "by": name,
        "estimator": "posterior",
        "north_star": archive.north_star,
        "lower_is_better": list(archive.settings.get("lower_is_better") or []),
        "notes": [note] if unplaced else [],
        "problems": draws.problems,
    }
    return found.rename(group=name)


def differences(ranking: xr.Dataset) -> list[str]:
    """A sentence for each ρ that differs from the other groups', the widest gap first."""
    cells = ranking.to_dataframe().reset_index()
    cells = cells[cells["differs"]].assign(gap=lambda c: (c["score"] - c["others"]).abs())
    return [
        f"{cell.candidate!r} has ρ = {cell.score:+z.2f} {cell.place} (90% interval "
        f"{cell.lower:+z.2f} to {cell.upper:+z.2f}), against {cell.others:+z.2f} elsewhere."
        for cell in cells.sort_values("gap", ascending=False).itertuples()
    ]


def _against_the_others(rho: Array) -> tuple[Array, Array]:
    """The median ρ of the other groups, and the probability of lying far from most of them.

    One odd group thus differs, and does not make all the others differ from it.
    """
    others, chance = np.full((2, *rho.shape[1:]), np.nan)
    for group in range(rho.shape[1]):
        rest = np.delete(rho, group, 1)
        rivals = np.isfinite(rest[0]).sum(0)
        known = (rivals > 0) & np.isfinite(rho[0, group])
        far = (np.abs(rest - rho[:, [group]]) > MARGIN).sum(1)
        chance[group, known] = (2 * far > rivals).mean(0)[known]
        others[group, known] = np.nanmedian(rest.mean(0)[:, known], axis=0)
    return others, chance
