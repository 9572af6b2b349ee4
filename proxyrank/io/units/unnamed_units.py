"""When no unit is named: find a column that shows the rows are not the randomised units.

If a column's values repeat and yet never cross arms, those values were assigned whole. Taking each
row as a unit would then make every variance too small.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from proxyrank.archive import Array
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


class Sample(NamedTuple):
    """Some of a column's values: a line for each value and arm, all three labels as hashes."""

    value: Array
    arm: Array
    experiment: Array
    rows: Array


Samples = dict[str, Sample | None]  # by column; None once it is ruled out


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

        def extended(earlier: Sample, column: pa.Array, codes: Array) -> Sample | None:
            ids = to_ids(column)
            if ids.null_count:
                ids, codes = ids.drop_null(), codes[np.asarray(ids.is_valid())]
            keys = hashing.mix(hashing.hash_ids(ids)) ^ experiments[codes]
            if len(earlier.value) >= SAMPLE:
                wanted = np.flatnonzero(keys <= earlier.value.max())
                keys, codes = keys[wanted], codes[wanted]
            new = Sample(keys, arms[codes], experiments[codes], np.ones(len(keys)))
            return _joined([earlier, new])

        for name, column in rows.possible_ids.items():
            start = 0 if name in self.samples else FIRST_LOOK
            sample = self.samples.get(name, Sample(*np.empty((4, 0), np.uint64)))
            if sample is not None and not _may_hold_ids(column):
                sample = None
            for part in (slice(start), slice(start, None)):
                if sample is not None and len(rows.codes[part]):
                    sample = extended(sample, column[part], rows.codes[part])
            self.samples[name] = sample

    def finish(self) -> Samples:
        return self.samples

    def merge(self, results: list[Samples]) -> Samples:
        names = dict.fromkeys(name for result in results for name in result)
        return {name: _joined([each[name] for each in results if name in each]) for name in names}


def refuse_unnamed_units(samples: Samples, where: str) -> None:
    """Name the column that was randomised, if there is one: the coarsest that crosses least."""
    found = {
        name: _evidence(sample)
        for name, sample in samples.items()
        if sample is not None and len(sample.value)
    }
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


def _joined(parts: list[Sample | None]) -> Sample | None:
    """One sample from several; None if its values plainly cross arms."""
    samples = [part for part in parts if part is not None]
    if len(samples) < len(parts):
        return None
    lines = Sample(*map(np.concatenate, zip(*samples, strict=True)))
    values = pd.unique(lines.value)
    if len(values) > SAMPLE:
        kept = np.flatnonzero(lines.value < np.partition(values, SAMPLE)[SAMPLE])
        lines = Sample(*(column[kept] for column in lines))
    codes, one_each = _distinct(lines.value ^ hashing.mix(lines.arm))
    sample = Sample(*(column[one_each] for column in lines))._replace(
        rows=np.bincount(codes, lines.rows)
    )
    if len(one_each) - min(len(values), SAMPLE) < FEWEST_VALUES:  # too few cross to tell
        return sample
    evidence = _evidence(sample, fewest_values=0)
    return None if evidence.crossing > evidence.expected / 2 else sample


def _evidence(sample: Sample, fewest_values: int = FEWEST_VALUES) -> Evidence:
    """A value with m rows stays in one arm with a chance of at most p^m + (1 - p)^m.

    Here p is the share of the experiment's rows in its largest arm.
    """
    (value, values), (arm, arms), (experiment, experiments) = map(_distinct, sample[:3])
    largest = np.zeros(len(experiments))
    np.maximum.at(largest, experiment[arms], np.bincount(arm, sample.rows))
    share = (largest / np.bincount(experiment, sample.rows))[experiment[values]]
    varied_arms = np.bincount(experiment[arms], np.bincount(arm) >= fewest_values)
    counted, rows = varied_arms[experiment[values]] >= 2, np.bincount(value, sample.rows)
    expected = (1 - share**rows - (1 - share) ** rows)[counted].sum()
    return Evidence(int((np.bincount(value) > 1)[counted].sum()), expected, len(values))


def _distinct(keys: Array) -> tuple[Array, Array]:
    """A code for each key, and for each code the position of one key that has it."""
    codes, distinct = pd.factorize(keys)
    positions = np.empty(len(distinct), int)
    positions[codes] = np.arange(len(keys))
    return codes, positions
