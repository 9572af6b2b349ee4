"""One metric's cumulative readings, from a table that has several for each test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array
from proxyrank.errors import InputError, listing
from proxyrank.io import dates, files, naming, roles, saved
from proxyrank.io.cells import CellError
from proxyrank.io.summaries import read_archive

# Those that relate a reading to another metric's.
LINKS = ("covariance", "correlation", "control_correlation")

# Late corrections can lower a count a little. If more steps than this fall, it is not cumulative.
MOST_FALLS = 0.1


class Reading(NamedTuple):
    """One reading of each comparison of the final archive. NaN where there is none."""

    effect: Array
    variance: Array
    day: Array
    units: Array  # in the treatment arm; NaN if the table does not say


@dataclass(frozen=True, eq=False)
class RepeatedReadings:
    metric: str
    rows: pd.DataFrame  # by role, with the `day` of each
    options: dict[str, Any]  # for `read_archive`
    since: object
    by_calendar: bool  # whether the table has dates, and not days since the start

    @classmethod
    def read(
        cls,
        source: Any,
        north_star: str | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        where: Mapping[str, Any] | None = None,
        control: str | int | None = None,
        relative: bool = False,
        confidence: float = 0.95,
        lower_is_better: Iterable[str] = (),
        log: Iterable[str] = (),
        since: object = None,
    ) -> Self:
        """The arguments are those of `read_archive`."""
        name = files.describe(source)
        if saved.archive_paths(source):
            raise InputError(
                f"{name} is a saved archive, which has one reading of each test. Give the table "
                "with a row for each test and day."
            )
        rows = roles.read_rows(source, columns or {}, where or {}, control)
        metrics = list(rows["metric"].unique())
        if north_star is None and len(metrics) > 1:
            raise InputError(
                f"{name} has several metrics. Name one of {listing(metrics)} with `--north-star`, "
                "in Python `north_star=`."
            )
        metric = naming.find_name(
            metrics[0] if north_star is None else str(north_star), metrics, "metric", name
        )
        options: dict[str, Any] = {"control": control, "relative": relative}
        for option, names in {"lower_is_better": lower_is_better, "log": log}.items():
            options[option] = {metric} & {*naming.find_names(names, metrics, "metric", name)}
        rows = rows[rows["metric"] == metric]
        day, by_calendar = _days(rows, name)
        rows = rows.assign(day=day).sort_values("day", kind="stable")
        _refuse_other_tables(rows, name)
        options["confidence"] = confidence
        return cls(metric, rows.sort_index(), options, since, by_calendar)

    @cached_property
    def final(self) -> Archive:
        """Each test's last reading."""
        return self._archive(self._last(np.inf), self.since)

    def at(self, day: float = np.inf) -> Reading:
        """The last reading at or before a day."""
        rows, keys = self._last(day), _keys(self.final)
        if rows.empty:
            return Reading(*np.full((4, len(keys)), np.nan))
        archive = self.final if np.isinf(day) else self._archive(rows, None)
        cells = np.c_[archive.estimates.effect, archive.estimates.variance]
        facts = rows.set_index(["experiment", "arm"]).reindex(keys, columns=["day", "count"])
        return Reading(*pd.DataFrame(cells, _keys(archive)).reindex(keys).values.T, *facts.values.T)

    def _last(self, day: float) -> pd.DataFrame:
        rows = self.rows[self.rows["day"] <= day + 1e-9]  # exports write 3 as 3.0000000000000004
        row_per_arm = "effect" not in rows and "control_mean" not in rows
        together = ["experiment"] if row_per_arm else ["experiment", "arm"]
        return rows[rows["day"] == rows.groupby(together)["day"].transform("max")]

    def _archive(self, rows: pd.DataFrame, since: object) -> Archive:
        kept = [role for role in roles.ROLES if role in rows and role not in (*LINKS, "snapshot")]
        table = rows[kept] if any(rows["arm"]) else rows[kept].drop(columns="arm")
        columns = {"lift": "lift"} if "lift" in table else {}
        try:
            return read_archive(table, self.metric, columns=columns, since=since, **self.options)
        except InputError as error:
            raise InputError(f"among the readings of day {rows['day'].max():g}: {error}") from None


def _keys(archive: Archive) -> pd.MultiIndex:
    data = archive.data
    arms = data["arm"].values if "arm" in data else [""] * len(archive.experiments)
    return pd.MultiIndex.from_arrays([data["parent"].values, arms])


def _days(rows: pd.DataFrame, where: str) -> tuple[pd.Series, bool]:
    """Days since each test began. With dates, its first reading is on day 1."""
    if "snapshot" not in rows and "date" not in rows:
        raise InputError(
            f"{where} does not say when each reading was taken. Name that column 'snapshot', "
            f"{roles.HOW_TO_MAP.format('snapshot')}."
        )
    role = "snapshot" if "snapshot" in rows else "date"
    try:
        times = dates.to_times(rows[role], serials=role == "date")
    except CellError as error:
        raise InputError(f"{roles.place(rows.iloc[error.position])}: {error}") from None
    for _, row in rows[times.isna()].head(1).iterrows():
        raise InputError(f"{roles.place(row)} has no {role}. Fill it in, or delete the row.")
    if times.dtype.kind != "M":
        return times, False
    start = times.groupby(rows["experiment"]).transform("min")
    return (times - start) / pd.Timedelta(days=1) + 1, True


def _refuse_other_tables(rows: pd.DataFrame, where: str) -> None:
    """`rows` are in order of day."""
    key = ["experiment", "arm"]
    for _, row in rows[rows.duplicated([*key, "day"])].head(1).iterrows():
        raise InputError(
            f"{roles.place(row)}: {roles.cell(row)} has two readings on day {row['day']:g}. Delete "
            "one. If they are arms, map 'arm'; if segments, use `--where`."
        )
    if not rows.duplicated(key).any():
        raise InputError(f"{where} has one reading of each test. Add a row for each earlier day.")
    steps = rows.groupby(key)["count"].diff().dropna() if "count" in rows else pd.Series()
    if len(steps) and (steps < 0).mean() > MOST_FALLS:
        raise InputError(
            f"{roles.place(rows.loc[steps.idxmin()])}: the count falls from one reading to the "
            f"next, as in {(steps < 0).mean():.0%} of them. Give cumulative readings, of all "
            "units so far, and not each day's own."
        )
