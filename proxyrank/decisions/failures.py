"""The areas and periods in which a proxy does not deliver what it promises.

Each group of tests is set against the rest. It fails if it differs beyond chance, by Bonferroni's
rule over all the groups, and by enough to matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr

from proxyrank.archive import Archive, Array
from proxyrank.decisions.residuals import Residuals, by_test
from proxyrank.io.naming import match_name

# A failure stops decisions, so the chance of finding a false one is kept below the usual 5%.
ALPHA = 0.02
MIN_TESTS = 8
# A group fails if it delivers less than this share of what the rest do for the same promise.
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


def find_failures(archive: Archive, places: list[Failure], residuals: Residuals) -> list[Failure]:
    """The clearest failure, then the clearest in what is left, and so on."""
    groups = {group: group.covers(archive) for group in places}
    left, found = np.isfinite(residuals.level), []
    while groups:
        chances = {
            group: _chance(residuals, inside & left, ~inside & left, archive.parents)
            for group, inside in groups.items()
        }
        worst = min(chances, key=chances.__getitem__)
        if chances[worst] * len(groups) > ALPHA:
            break
        found.append(worst)
        left &= ~groups.pop(worst)
    return found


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


def _chance(residuals: Residuals, inside: Array, rest: Array, parents: Array) -> float:
    """The p-value of a shortfall that matters, in slope or in level; 1 if there is none."""
    counts = [len(set(parents[rows])) for rows in (inside, rest)]
    if min(counts) < MIN_TESTS:
        return 1.0
    link = residuals.link / residuals.sd
    shipped = (residuals.margin > 0) / residuals.sd
    launches = residuals.promised[inside & (residuals.margin > 0)]
    chances = []
    # Beside each regressor, what a unit of it promises: itself, or a launch's mean gain.
    for regressor, due in ((link, 1), (shipped, launches.sum() / max(len(launches), 1))):
        (ours, our_variance), (theirs, their_variance) = (
            _slope(regressor[rows], residuals.score[rows], parents[rows]) for rows in (inside, rest)
        )
        if due + ours < LEAST_SHARE * (due + theirs):
            t = (ours - theirs) / np.sqrt(our_variance + their_variance)
            chances.append(stdtr(sum(counts) - 2, t))
    return 2 * min(chances, default=0.5)


def _slope(x: Array, y: Array, parents: Array) -> tuple[float, float]:
    """Least squares through the origin. The variance is the model's, or the sandwich if larger."""
    x, y = by_test(x, parents), by_test(y, parents)
    if not (total := x @ x) > 0:
        return 0.0, np.inf
    slope = x @ y / total
    return slope, max(1 / total, np.sum((x * (y - slope * x)) ** 2) / total**2)
