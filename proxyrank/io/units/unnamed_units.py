"""When no unit is named: find a column that shows the rows are not the randomised units.

If a column's values repeat and yet never cross arms, those values were assigned whole. Taking each
row as a unit would then make every variance too small.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from proxyrank.errors import InputError
from proxyrank.io.units import hashing
from proxyrank.io.units.rows import Rows, to_ids

SAMPLE = 2**15  # values kept for each column: those with the lowest hashes
FIRST_LOOK = 4096  # rows, which are enough to rule out most counts
# Random assignment of rows must be expected to make this many values cross arms. None of so many
# crosses with a chance under 1e-4.
LEAST_EXPECTED = 7
MOST_CROSSING = 0.1  # of that expected number, since a few units leak into both arms
FEWEST_VALUES = 3  # in each arm; a column with fewer may only describe the treatment
WITHOUT_IDS = (
    "Repeated units: not checked by id, since no unit was named. Each row was taken as a "
    "randomised unit, and no column suggests otherwise."
)

Samples = dict[str, pd.DataFrame | None]  # by column; None once it is ruled out


class Evidence(NamedTuple):
    crossing: int  # values that are in more than one arm of an experiment
    expected: float  # the same, if rows had been assigned one by one
    values: int


class UnitSearch:
    """Counts the rows of a sample of each column's values, by experiment and arm."""

    def __init__(self) -> None:
        self.samples: Samples = {}

    def add(self, rows: Rows) -> None:
        experiments = rows.experiment_hashes()
        arms = hashing.hash_text([group.arm for group in rows.groups]) ^ experiments
        for name, column in rows.possible_ids.items():
            parts = (
                [slice(None)]
                if name in self.samples
                else [slice(FIRST_LOOK), slice(FIRST_LOOK, None)]
            )
            for part in parts:
                earlier = self.samples.get(name, pd.DataFrame())
                if earlier is None or not _may_hold_ids(column):
                    self.samples[name] = None
                    break
                ids = to_ids(column[part])
                codes = rows.codes[part][np.asarray(ids.is_valid())]
                keys = hashing.mix(hashing.hash_ids(ids.drop_null())) ^ experiments[codes]
                if len(earlier) >= SAMPLE:
                    wanted = keys <= earlier["value"].max()
                    keys, codes = keys[wanted], codes[wanted]
                new = {
                    "value": keys,
                    "arm": arms[codes],
                    "experiment": experiments[codes],
                    "rows": 1,
                }
                self.samples[name] = _joined([earlier, pd.DataFrame(new)])

    def finish(self) -> Samples:
        return self.samples

    def merge(self, results: list[Samples]) -> Samples:
        names = dict.fromkeys(name for result in results for name in result)
        return {name: _joined([each[name] for each in results if name in each]) for name in names}


def refuse_unnamed_units(samples: Samples, where: str) -> None:
    """Name the column that was randomised, if there is one: the coarsest that crosses least."""
    found = {name: _evidence(sample) for name, sample in samples.items() if sample is not None}
    suspects = [
        (round(evidence.crossing / evidence.expected, 2), evidence.values, name)
        for name, evidence in found.items()
        if evidence.expected >= LEAST_EXPECTED
        and evidence.crossing <= MOST_CROSSING * evidence.expected
    ]
    for *_, name in sorted(suspects)[:1]:
        raise InputError(
            f"{where}: the values of {name!r} repeat and never cross arms, or hardly ever, so they "
            f"were randomised and the rows were not. Add `--cluster {name}`, in Python "
            f"`cluster={name!r}`. If each row is a unit after all, name their ids with `--unit`, "
            "or list this column in `--metrics`."
        )


def _may_hold_ids(column: pa.Array) -> bool:
    if pa.types.is_floating(column.type):
        return not (column[:FIRST_LOOK].to_numpy(zero_copy_only=False) % 1 > 0).any()
    return not pa.types.is_nested(column.type)


def _joined(parts: list[pd.DataFrame | None]) -> pd.DataFrame | None:
    """One sample from several; None if its values plainly cross arms."""
    frames = [part for part in parts if part is not None]
    if len(frames) < len(parts):
        return None
    rows = pd.concat([frame for frame in frames if len(frame.columns)])
    values = np.sort(rows["value"].unique())
    if len(values) > SAMPLE:
        rows = rows[rows["value"] < values[SAMPLE]]
    sample = rows.groupby(["value", "arm", "experiment"], as_index=False, sort=False)["rows"].sum()
    if len(sample) - min(len(values), SAMPLE) < FEWEST_VALUES:
        return sample
    evidence = _evidence(sample, fewest_values=0)
    return None if evidence.crossing > evidence.expected / 2 else sample


def _evidence(sample: pd.DataFrame, fewest_values: int = FEWEST_VALUES) -> Evidence:
    """A value with m rows stays in one arm with the chance Σ share^m, over the arms' shares."""
    arms = sample.groupby(["experiment", "arm"], as_index=False)["rows"].agg(["sum", "size"])
    arms["share"] = arms["sum"] / arms.groupby("experiment")["sum"].transform("sum")
    varied = (arms["size"] >= fewest_values).groupby(arms["experiment"]).transform("sum") >= 2
    values = sample.groupby(["experiment", "value"], as_index=False)["rows"].agg(["sum", "size"])
    repeated = values[(values["sum"] > 1) & values["experiment"].isin(arms["experiment"][varied])]
    chances = repeated[["experiment", "sum"]].merge(arms[["experiment", "share"]])
    expected = len(repeated) - (chances["share"] ** chances["sum"]).sum()
    return Evidence(int((repeated["size"] > 1).sum()), expected, len(values))
