"""Repeated readings of one experiment: the user picks one, and none are ever averaged."""

import pandas as pd

from proxyrank.archive import Exclusion
from proxyrank.errors import InputError, listing
from proxyrank.io import roles
from proxyrank.io.cells import CellError, to_times

CELL = ["experiment", "arm", "metric"]


def pick(
    rows: pd.DataFrame, snapshot: object, together: list[str]
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Keep the "first", the "last" or a named snapshot of each group of rows in `together`."""
    if "snapshot" not in rows and "date" not in rows:
        raise InputError(
            "picking a snapshot needs the column that tells them apart. Name it 'snapshot', "
            f"{roles.HOW_TO_MAP.format('snapshot')}."
        )
    labels = rows["snapshot" if "snapshot" in rows else "date"].astype(str)
    if snapshot in ("first", "last"):
        try:
            times = to_times(labels)
        except CellError as error:
            raise InputError(f"{roles.place(rows.iloc[error.position])}: {error}") from None
        groups = times.groupby([rows[key] for key in together])
        kept = times == groups.transform("min" if snapshot == "first" else "max")
    else:
        kept = labels == str(snapshot)
        kept |= pd.to_numeric(labels, errors="coerce") == pd.to_numeric(snapshot, errors="coerce")
    if not kept.any():
        raise InputError(
            f"there is no snapshot {snapshot!r}. Choose 'first', 'last' or one of "
            f"{listing(labels.unique())}."
        )
    lost = rows[~kept.groupby([rows[key] for key in CELL]).transform("any")].drop_duplicates(CELL)
    ledger = [
        Exclusion(
            experiment, metric, f"no row in snapshot {snapshot!r}" + (arm and f", arm {arm!r}")
        )
        for experiment, arm, metric in lost[CELL].itertuples(index=False)
    ]
    return rows[kept], ledger


def refuse_repeats(rows: pd.DataFrame) -> None:
    """Refuse a second row for one metric, experiment and arm."""
    for _, again in rows[rows.duplicated(CELL)].head(1).iterrows():
        first = rows[(rows[CELL] == again[CELL]).all(axis=1)].iloc[0]
        raise InputError(
            f"{roles.place(again)}: {roles.cell(again)} is a duplicate of {roles.place(first)}. "
            "Delete one of the rows. If they are snapshots in time, map the 'snapshot' column and "
            "pick one (`--snapshot last`); if they are arms, map 'arm'; if segments, use `--where`."
        )
