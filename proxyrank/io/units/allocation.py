"""Checks on how units were split between arms: stray arms, the sample ratio, and changes in it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, kolmogorov

from proxyrank.archive import Array, Cause, Exclusion, Fault
from proxyrank.errors import InputError, listing
from proxyrank.io import dates, naming, tables
from proxyrank.io.contrast import MIN_UNITS
from proxyrank.storage import StrPath

THRESHOLD = 0.001  # the p-value below which a check fails
# Stricter, since this check is not asked for, and a column named `date` may mean other things.
CHANGE_THRESHOLD = 1e-6
CHANGED_SPLIT = Fault(
    "the split between arms changed from date to date, so a pooled difference would mix the "
    "treatment with time; compare within dates, with `--strata date`",
    Cause.CHANGED_SPLIT,
)
# An unplanned arm is stray below this share of the control and of the largest treatment. With no
# plan to go by, the share must be below that of any real ramp-up.
STRAY_SHARE, STRAY_SHARE_WITHOUT_PLAN = 0.05, 0.002

Allocation = str | Mapping[Any, float] | Mapping[Any, Mapping[Any, float]]


class Comparisons(NamedTuple):
    pairs: list[tuple[str, str]]  # (experiment, treatment arm)
    sample_ratio_p: pd.Series  # by experiment; NaN where no split was planned
    ledger: list[Exclusion]


def read_allocation(path: StrPath) -> dict[str, dict[str, float]]:
    """Read a table with the columns experiment, arm and share."""
    names = ("experiment", "arm", "share")
    table = tables.read_table(path, names)
    for name in names:
        naming.find_name(name, table.attrs["header"], "column", str(path))
    keys = pd.DataFrame({name: tables.labels(table[name]) for name in names[:2]})
    for line in table.index[(keys == "").any(axis=1)][:1]:
        raise InputError(f"{tables.place(table, line)} lacks its experiment or arm. Fill it in.")
    for line in table.index[keys.duplicated()][:1]:
        raise InputError(f"{tables.place(table, line)} repeats an arm. Delete one of the rows.")
    shares = pd.Series(tables.numbers(table, ["share"])["share"], keys["arm"])
    return {name: part.to_dict() for name, part in shares.groupby(keys["experiment"].to_numpy())}


def is_by_experiment(allocation: Allocation | None) -> bool:
    return isinstance(allocation, Mapping) and any(
        isinstance(plan, Mapping) for plan in allocation.values()
    )


def find_comparisons(
    sizes: Mapping[str, Mapping[str, float]], control: str, allocation: Allocation | None
) -> Comparisons:
    """The arms to compare with their controls, from the arms' sizes by experiment."""
    pairs, ledger, ratio_p = [], [], dict.fromkeys(sizes, np.nan)
    plans: Mapping[str, Any] = dict.fromkeys(sizes, allocation)
    if isinstance(allocation, Mapping) and is_by_experiment(allocation):
        given = {naming.to_label(str(name)): plan for name, plan in allocation.items()}
        plans = {
            name: given[own] for name, own in naming.under_known_names(list(given), sizes).items()
        }
    for experiment, found in sizes.items():
        plan = plans.get(experiment)
        shares = _shares(plan, list(found)) if isinstance(plan, Mapping) else {}
        strays = _stray_arms(found, control, shares, planned=plan is not None)
        arms = {arm: size for arm, size in found.items() if arm not in strays}
        ledger += [
            Exclusion(
                experiment, "", f"rows in the stray arm {arm!r}: {found[arm]:,.0f}", Cause.STRAY_ARM
            )
            for arm in strays
        ]
        if control not in arms or len(arms) == 1:
            lacking = "treatment arm" if control in arms else f"control arm {control!r}"
            ledger.append(Exclusion(experiment, "", f"there is no {lacking}", Cause.MISSING_ARM))
            continue
        if plan is not None:
            shares = shares or dict.fromkeys(arms, 1)
            ratio_p[experiment] = p = _sample_ratio_p(arms, shares, experiment)
            if p < THRESHOLD:
                split = ", ".join(
                    f"{arm}: {arms.get(arm, 0):.0f}" for arm in sorted({*shares, *arms})
                )
                reason = f"sample-ratio mismatch, p = {p:.1g} ({split})"
                ledger.append(Exclusion(experiment, "", reason, Cause.SAMPLE_RATIO))
                continue
        pairs += [(experiment, arm) for arm in arms if arm != control]
    return Comparisons(pairs, pd.Series(ratio_p), ledger)


def changed_splits(by_date: pd.DataFrame, pairs: Sequence[tuple[str, str]], control: str) -> Array:
    """Which arms' rows are spread over the dates unlike their control's (Kolmogorov–Smirnov).

    `by_date` counts the `rows` of each `experiment`, `arm` and `value` of the date.
    """
    counts = by_date.assign(time=dates.to_times(by_date["value"], serials=True)).dropna(
        subset="time"
    )
    counts = counts[counts.groupby("experiment")["time"].transform("nunique") > 1]
    by_experiment = {
        name: rows.groupby(["time", "arm"])["rows"].sum().unstack(fill_value=0)
        for name, rows in counts.groupby("experiment")
    }
    changed = np.zeros(len(pairs), bool)
    for k, (experiment, arm) in enumerate(pairs):
        table = by_experiment.get(experiment, pd.DataFrame())
        if {arm, control} <= set(table):
            daily = table[[arm, control]].to_numpy()
            sizes = daily.sum(axis=0)
            gap = np.abs(np.diff(daily.cumsum(axis=0) / sizes)).max()
            p = kolmogorov(gap * np.sqrt(sizes.prod() / sizes.sum()))
            # One date for each arm describes the arm, not its units.
            changed[k] = p < CHANGE_THRESHOLD and np.count_nonzero(daily) > 2
    return changed


def finding(ratio_p: pd.Series) -> str:
    checked, failed = ratio_p.notna().sum(), (ratio_p < THRESHOLD).sum()
    ratio = "not checked, for want of a planned allocation"
    if checked:
        ratio = f"{failed} of {checked} experiments failed at p < {THRESHOLD} and were left out"
        ratio += f"; {len(ratio_p) - checked} not checked" if checked < len(ratio_p) else ""
    return f"Sample ratio: {ratio}."


def _shares(plan: Mapping[Any, float], arms: list[str]) -> dict[str, float]:
    """The planned arms under the rows' labels. One that has no rows keeps the plan's."""
    shares = {naming.match_label(arm, arms) or str(arm): share for arm, share in plan.items()}
    return {arm: share for arm, share in shares.items() if share != 0}


def _stray_arms(
    sizes: Mapping[str, float], control: str, shares: Mapping[str, float], planned: bool
) -> list[str]:
    """Arms that no plan names, with a handful of rows beside a full-sized treatment."""
    largest = max((size for arm, size in sizes.items() if arm != control), default=0)
    full = min(largest, sizes.get(control, 0))
    least = full * (STRAY_SHARE if planned else STRAY_SHARE_WITHOUT_PLAN)
    if full >= 4 * MIN_UNITS:
        least = max(least, MIN_UNITS)
    return [arm for arm, size in sizes.items() if size < least and arm not in shares]


def _sample_ratio_p(
    sizes: Mapping[str, float], shares: Mapping[str, float], experiment: str
) -> float:
    """Pearson's χ² of the arms' sizes against the plan. A planned arm with no rows has size 0."""
    if faulty := [arm for arm in {**sizes, **shares} if not 0 < shares.get(arm, 0) < np.inf]:
        raise InputError(
            f"the allocation gives arm {listing(faulty)} of experiment {experiment!r} no positive "
            "share. Give every arm one."
        )
    observed, planned = np.array([(sizes.get(arm, 0), share) for arm, share in shares.items()]).T
    expected = observed.sum() * planned / planned.sum()
    return chdtrc(len(observed) - 1, ((observed - expected) ** 2 / expected).sum())
