"""Checks that randomisation held: the sample ratio, and attrition on the north star."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

from proxyrank.archive import Array
from proxyrank.errors import InputError, listing
from proxyrank.io import tables
from proxyrank.io.contrast import Arm, compare
from proxyrank.io.naming import find_name, match_label
from proxyrank.storage import StrPath

THRESHOLD = 0.001  # the p-value below which a check fails
WITHOUT_IDS = (
    "Repeated units: not checked, for want of unit ids. Each row was taken as a randomised unit; "
    "if one has several rows, name its column as the cluster."
)

Allocation = str | Mapping[Any, float] | Mapping[Any, Mapping[Any, float]]


def read_allocation(path: StrPath) -> dict[str, dict[str, float]]:
    """Read a table with the columns experiment, arm and share."""
    table = tables.read_table(path)
    experiment, arm, share = (
        find_name(name, list(table), "column", str(path)) for name in ("experiment", "arm", "share")
    )
    for line in table.index[table.duplicated([experiment, arm])][:1]:
        raise InputError(f"{tables.place(table, line)} repeats an arm. Delete one of the rows.")
    shares = pd.Series(tables.numbers(table, share), table[arm])
    return {name: part.to_dict() for name, part in shares.groupby(table[experiment].to_numpy())}


def sample_ratio(sizes: pd.Series, allocation: Allocation | None) -> pd.Series:
    """Pearson's χ² p-value of each experiment's arm sizes; NaN where no allocation is planned.

    `sizes` is indexed by experiment and arm. Shares are scaled to the arms an experiment has.
    """
    p = pd.Series(np.nan, sizes.index.unique(0))
    for experiment, plan in _plans(sizes, allocation).items():
        observed = sizes[experiment]
        given = {match_label(arm, list(observed.index)): share for arm, share in plan.items()}
        if faulty := [arm for arm in observed.index if not 0 < given.get(arm, 0) < np.inf]:
            raise InputError(
                f"the allocation gives arm {listing(faulty)} of experiment {experiment!r} no "
                "positive share. Give every arm one."
            )
        shares = np.array([given[arm] for arm in observed.index])
        expected = observed.sum() * shares / shares.sum()
        if len(observed) > 1:
            statistic = ((observed - expected) ** 2 / expected).sum()
            p[experiment] = chdtrc(len(observed) - 1, statistic)
    return p


def lost_share(size: Array, measured: Array) -> Arm:
    """The moments of a metric that is 1 for each unit that lacks the north star."""
    size, lost = size[:, None], (size - measured)[:, None]
    return Arm(size, size, lost / size, (lost * (1 - lost / size))[..., None])


def attrition(treatment: Arm, control: Arm) -> tuple[Array, Array]:
    """The gap between arms in the share that lacks the north star, and its t-test's p-value."""
    contrast = compare(treatment, control, min_units=2)
    gap, se = contrast.effect[:, 0], np.sqrt(contrast.covariance[:, 0, 0])
    with np.errstate(invalid="ignore", divide="ignore"):
        t = np.where(gap == 0, 0, np.abs(gap) / se)
    return gap, 2 * stdtr((treatment.units + control.units)[:, 0] - 2, -t)


def ratio_finding(ratio_p: pd.Series) -> str:
    checked, failed = ratio_p.notna().sum(), (ratio_p < THRESHOLD).sum()
    ratio = "not checked, for want of a planned allocation"
    if checked:
        ratio = f"{failed} of {checked} experiments failed at p < {THRESHOLD} and were left out"
        ratio += f"; {len(ratio_p) - checked} not checked" if checked < len(ratio_p) else ""
    return f"Sample ratio: {ratio}."


def attrition_finding(gap: Array, attrition_p: Array, names: list[str]) -> str:
    lost = f"no gap between arms at p < {THRESHOLD}"
    if flagged := [name for name, p in zip(names, attrition_p, strict=True) if p < THRESHOLD]:
        lost = (
            f"arms differ at p < {THRESHOLD} in {listing(flagged)}, whose effects may be biased "
            "and are kept"
        )
    largest = 100 * np.fmax.reduce(np.abs(gap), initial=0)
    return (
        f"Attrition on the north star: {lost}; the largest gap is {largest:.2g} percentage points."
    )


def _plans(sizes: pd.Series, allocation: Any) -> dict[str, Mapping]:
    experiments = list(sizes.index.unique(0))
    if allocation is None:
        return {}
    if allocation == "equal":
        return dict.fromkeys(experiments, dict.fromkeys(sizes.index.unique(1), 1))
    if not any(isinstance(plan, Mapping) for plan in allocation.values()):
        return dict.fromkeys(experiments, allocation)
    plans = {str(experiment): plan for experiment, plan in allocation.items()}
    return {experiment: plans[experiment] for experiment in experiments if experiment in plans}
