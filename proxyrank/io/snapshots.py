"""Repeated readings of one experiment: the user picks one, and none are ever averaged."""

import numpy as np
import pandas as pd

from proxyrank.archive import Cause, Exclusion
from proxyrank.errors import InputError, listing
from proxyrank.io import dates, roles
from proxyrank.io.cells import CellError

CELL = ["experiment", "arm", "metric"]


def pick(
    rows: pd.DataFrame, snapshot: object, together: list[str], north_star: str | None
) -> pd.DataFrame:
    """Keep one reading of each metric, the same for the rows of a group in `together`.

    "last" is each group's last. "first", or a time, is each metric's first reading or its last at
    or before that time; the `north_star`, which those early readings should foretell, keeps its
    last. Snapshots that are names, not times, are matched exactly.
    """
    if "snapshot" not in rows and "date" not in rows:
        raise InputError(
            "picking a snapshot needs the column that tells them apart. Name it 'snapshot', "
            f"{roles.HOW_TO_MAP.format('snapshot')}."
        )
    labels = rows["snapshot" if "snapshot" in rows else "date"]
    try:
        times = dates.to_times(labels, serials="snapshot" not in rows)
    except CellError as error:
        if (labels == str(snapshot)).any():
            return rows[labels == str(snapshot)]
        raise InputError(
            f"{roles.place(rows.iloc[error.position])}: {error} Or pick one of "
            f"{listing(labels.unique())} by name."
        ) from None
    groups = [rows[key] for key in together]
    if snapshot == "last":
        return rows[times == times.groupby(groups).transform("max")]
    by_metric, is_star = [*groups, rows["metric"]], rows["metric"] == north_star
    if snapshot == "first":
        chosen = times.groupby(by_metric).transform("min")
    else:
        chosen = times.where(dates.not_after(times, snapshot)).groupby(by_metric).transform("max")
    if chosen.isna().all():
        raise InputError(
            f"there is no snapshot at or before {snapshot!r}; the first is {times.min()}. Choose "
            "'first', 'last' or a later one."
        )
    chosen = chosen.mask(is_star, times.groupby(by_metric).transform("max"))
    # A covariance given with an early reading is not one with the final north star.
    apart = chosen != chosen.where(is_star).groupby(groups).transform("max")
    links = rows.columns.intersection(["covariance", "correlation", "control_correlation"])
    if is_star.any():
        rows = rows.assign(**{role: np.where(apart, np.nan, rows[role]) for role in links})
    return rows[times == chosen]


def lost(rows: pd.DataFrame, kept: pd.DataFrame, snapshot: object) -> list[Exclusion]:
    """The ledger's lines for cells that have readings, but none that was picked."""
    cells = pd.MultiIndex.from_frame(rows[CELL]).difference(pd.MultiIndex.from_frame(kept[CELL]))
    reason = f"there is no row for snapshot {snapshot!r}"
    return [
        Exclusion(experiment, metric, reason + (arm and f", arm {arm!r}"), Cause.NO_SNAPSHOT)
        for experiment, arm, metric in cells
    ]


def refuse_repeats(rows: pd.DataFrame) -> None:
    """Refuse a second row for one metric, experiment and arm."""
    for _, again in rows[rows.duplicated(CELL)].head(1).iterrows():
        first = rows[(rows[CELL] == again[CELL]).all(axis=1)].iloc[0]
        raise InputError(
            f"{roles.place(again)}: {roles.cell(again)} is a duplicate of {roles.place(first)}. "
            "Delete one of the rows. If they are snapshots in time, map the 'snapshot' column and "
            "pick one (`--snapshot last`); if they are arms, map 'arm'; if segments, use `--where`."
        )
