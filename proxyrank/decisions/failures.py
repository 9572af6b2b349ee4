"""The areas and periods in which a proxy does not deliver what it promises.

A group of tests fails if a proxy that was chosen without it falls short there beyond chance, by
Bonferroni's rule over all the groups, and by enough to matter. Choosing again is slow, so only the
groups that differ most from the rest are tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtr

from proxyrank.archive import Archive, Array
from proxyrank.decisions.residuals import Residuals, by_test
from proxyrank.io.naming import match_name

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy

ALPHA = 0.05
MIN_TESTS = 8
# So many groups are tried, if the chance of their differing so much is below the screen.
SUSPECTS, SCREEN = 2, 0.5
# A group fails if it delivers less than this share of what was promised.
LEAST_SHARE = 0.5
PERIODS = 4
# What the readers record about each comparison, and which describes no area.
NOT_AREAS = ("experiment", "parent", "arm", "date", "treatment_units", "control_units")


@dataclass(frozen=True)
class Failure:
    """An area, such as one domain, or a period, in which the proxy is known to fail."""

    attribute: str
    value: str | None = None  # of an area
    since: str | None = None  # a period's first day,
    before: str | None = None  # and the day after its last
    tests: int = 0
    promised: float = 0.0  # by the launches that the proxy would have made there,
    delivered: float = 0.0  # and what they gave
    slope: float = 0.0  # of delivered on promised effects, which is 1 where the proxy holds

    @property
    def ongoing(self) -> bool:
        """Whether this is a period that has not ended, and so holds every new test."""
        return self.value is None and self.before is None

    def __str__(self) -> str:
        if self.value is not None:
            return f"where {self.attribute} is {self.value!r}"
        ends = {"from": self.since, "before": self.before}
        return "in tests dated " + " and ".join(
            f"{word} {day}" for word, day in ends.items() if day
        )

    def covers(self, archive: Archive) -> Array:
        """Which experiments are known to lie in it."""
        if self.value is not None:
            values = labels(archive, self.attribute)
            return np.isin(values, [v for v in set(values) if match_name(self.value, [v])])
        days = dates(archive)
        since, before = np.datetime64(self.since or "NaT"), np.datetime64(self.before or "NaT")
        return ~np.isnat(days) & ~(days < since) & ~(days >= before)

    def may_cover(self, archive: Archive) -> Array:
        """Which experiments do not say what area they are in. Undated ones are taken as new."""
        return (labels(archive, self.attribute) == "") & (self.value is not None)


def covered(failures: list[Failure], archive: Archive) -> Array:
    masks = [failure.covers(archive) for failure in failures]
    return np.any([np.zeros(len(archive.experiments), bool), *masks], axis=0)


def labels(archive: Archive, attribute: str) -> Array:
    """Each experiment's value as text; empty where it has none."""
    name = match_name(attribute, map(str, archive.data.coords))
    if name is None or archive.data[name].dims != ("experiment",):
        return np.full(len(archive.experiments), "")
    values = pd.Series(archive.data[name].values, dtype=object).fillna("")
    return values.astype(str).replace("nan", "").to_numpy(str)


def dates(archive: Archive) -> Array:
    """Each experiment's day; NaT where it has none."""
    if "date" not in archive.data.coords or archive.data["date"].dtype.kind not in "MOU":
        return np.full(len(archive.experiments), "NaT", "datetime64[D]")
    found = pd.to_datetime(archive.data["date"].values, errors="coerce", format="ISO8601", utc=True)
    return found.tz_localize(None).to_numpy("datetime64[D]")


def areas(archive: Archive, least: int = MIN_TESTS) -> Iterator[Failure]:
    """Each value of each attribute that so many experiments have, in order of appearance."""
    for name, values in archive.data.coords.items():
        if (
            values.dims == ("experiment",)
            and values.dtype.kind in "OUbiu"
            and name not in NOT_AREAS
        ):
            found = pd.Series(labels(archive, str(name))).value_counts(sort=False)
            common = found.index[found >= least]
            yield from (Failure(str(name), value) for value in common if value)


def periods(archive: Archive) -> Iterator[Failure]:
    """Every run of consecutive quarters of the dated experiments."""
    days = np.sort(dates(archive))
    if len(days := days[~np.isnat(days)]):
        cuts = np.unique(days[len(days) * np.arange(1, PERIODS) // PERIODS])
        for since, before in combinations([None, *map(str, cuts), None], 2):
            if since or before:
                yield Failure("date", None, since, before)


def groups(archive: Archive) -> list[Failure]:
    """Everywhere that a failure is looked for."""
    return [*areas(archive), *periods(archive)]


def suspects(
    masks: dict[Failure, Array], left: Array, test: Array, found: Residuals
) -> list[Failure]:
    """The groups that differ most from the rest, in any way that could be a failure.

    Args:
        left: The experiments that chose the proxy whose residuals these are.
    """
    rows = left & np.isfinite(found.level)
    link, shipped, score = found.link, found.margin > 0, found.score[:, None]
    parts = (
        np.column_stack([link, shipped, np.ones(len(link)), found.movements.true])
        / found.sd[:, None]
    )
    # A metric that works backwards in a group also moves oddly there, beside the other metrics.
    oddness = np.abs(found.movements.score)
    x = by_test(np.hstack([parts, oddness > 0])[rows], test[rows])
    y = by_test(np.hstack([score + 0 * parts, oddness])[rows], test[rows])
    chances = {}
    for group, mask in masks.items():
        inside = by_test(mask[rows], test[rows]) > 0
        if min(inside.sum(), (~inside).sum()) >= MIN_TESTS:
            (ours, a), (theirs, b) = (_slopes(x[k], y[k]) for k in (inside, ~inside))
            t = np.max(np.abs(ours - theirs) / np.sqrt(a + b))
            chance = 2 * stdtr(len(x) - 2, -t) * x.shape[1] * len(masks)
            # A group ties with its complement. The smaller comes first, or else the earlier.
            chances[group] = (float(f"{chance:.3g}"), inside.sum(), group.ongoing)
    ranked = sorted(chances, key=chances.__getitem__)
    return [group for group in ranked[:SUSPECTS] if chances[group][0] < SCREEN]


def fails(proxy: "Proxy", found: Residuals, rows: Array, test: Array, groups: int) -> bool:
    """Whether a proxy that was chosen without these experiments falls short in them.

    Args:
        groups: How many groups could have been tested in their place.
    """
    rows = rows & np.isfinite(found.level)
    shipped, ones = found.margin > 0, np.ones(len(rows))
    x, design = (
        by_test((np.column_stack(columns) / found.sd[:, None])[rows], test[rows])
        for columns in ([found.link, shipped], [ones, found.movements.true])
    )
    gap, variance = _slopes(x, by_test(found.score[rows, None], test[rows]))
    carried = np.linalg.pinv(x.T[..., None])[:, 0] @ design
    variance += np.vecdot(carried @ proxy.model.coefficient_covariance, carried)
    # What a unit of each regressor promises: itself, and a launch's mean gain.
    due = np.array([1, found.promised[rows & shipped].sum() / max((rows & shipped).sum(), 1)])
    chance = stdtr(len(x) - 1, gap / np.sqrt(variance)) * len(due) * groups
    return bool(np.any((chance < ALPHA) & (due + gap < LEAST_SHARE * due)))


def with_record(failure: Failure, archive: Archive, residuals: Residuals) -> Failure:
    """The failure with its figures, under the proxy that made these residuals."""
    rows = failure.covers(archive) & np.isfinite(residuals.level)
    shipped = rows & (residuals.margin > 0)
    link = (residuals.link / residuals.sd)[rows]
    gap = ((residuals.delivered - residuals.promised) / residuals.sd)[rows]
    return replace(
        failure,
        tests=len(set(archive.parents[rows])),
        promised=float(residuals.promised[shipped].sum()),
        delivered=float(residuals.delivered[shipped].sum()),
        slope=float(1 + np.linalg.lstsq(link[:, None], gap)[0][0]),
    )


def _slopes(x: Array, y: Array) -> tuple[Array, Array]:
    """Least squares through the origin, column by column, with y's variance taken as at least 1."""
    total = np.maximum((x**2).sum(0), 1e-100)
    slope = (x * y).sum(0) / total
    return slope, np.maximum(np.mean((y - slope * x) ** 2, axis=0), 1) / total
