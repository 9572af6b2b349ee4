"""The areas and periods of an archive, read from its experiments' attributes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array
from proxyrank.io.naming import match_name

# An area with fewer tests is not checked unless asked for.
MIN_TESTS = 8
PERIODS = 4
# What the readers record about each comparison, and which describes no area.
NOT_AREAS = ("experiment", "parent", "arm", "date", "treatment_units", "control_units")


@dataclass(frozen=True)
class Group:
    """An area, such as one domain, or a period."""

    attribute: str
    value: str | None = None  # of an area
    since: str | None = None  # a period's first day,
    before: str | None = None  # and the day after its last

    @property
    def ongoing(self) -> bool:
        """Whether this is a period that has not ended, and so holds every new test."""
        return self.value is None and self.before is None

    @property
    def label(self) -> str:
        """An area's value, or a period's first and last day."""
        if self.value is not None:
            return self.value
        last = self.before and np.datetime64(self.before) - 1
        return f"{self.since or 'up'} to {last}" if last else f"from {self.since}"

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


def areas(archive: Archive, least: int = MIN_TESTS) -> Iterator[Group]:
    """Each value of each attribute that so many experiments have, in order of appearance."""
    for name, values in archive.data.coords.items():
        if (
            values.dims == ("experiment",)
            and values.dtype.kind in "OUbiu"
            and name not in NOT_AREAS
        ):
            found = pd.Series(labels(archive, str(name))).value_counts(sort=False)
            common = found.index[found >= least]
            yield from (Group(str(name), value) for value in common if value)


def consecutive_periods(archive: Archive) -> list[Group]:
    """Quarters of the dated experiments, in order. Those of one day stay together."""
    return [Group("date", None, *ends) for ends in pairwise(_cuts(archive)) if any(ends)]


def periods(archive: Archive) -> Iterator[Group]:
    """Every run of consecutive quarters of the dated experiments."""
    return (Group("date", None, *ends) for ends in combinations(_cuts(archive), 2) if any(ends))


def _cuts(archive: Archive) -> list[str | None]:
    """The first day of each quarter, with None for the open ends."""
    days = np.sort(dates(archive))
    if not len(days := days[~np.isnat(days)]):
        return []
    cuts = np.unique(days[len(days) * np.arange(1, PERIODS) // PERIODS])
    return [None, *map(str, cuts[cuts > days[0]]), None]
