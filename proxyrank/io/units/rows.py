"""A batch of unit-level rows, from Arrow as any source gives it to the arrays that tasks take."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io import cells
from proxyrank.io.units import hashing
from proxyrank.io.units.plan import Labels

MAX_LABELS = 100_000
LARGEST = 1e140  # beyond this, sums of squares overflow


class Batch(NamedTuple):
    """Rows as they were read."""

    table: pa.RecordBatch
    part: int  # which file or partition
    start: int  # the first row's position in it
    origin: str  # such as "units.csv line"
    lines: Sequence[int] | Array
    decimal: str | None = "."


@dataclass(frozen=True)
class Rows:
    """Rows that have an experiment and an arm."""

    arms: list[tuple[str, str]]  # (experiment, arm)
    codes: Array  # each row's position in `arms`
    units: pa.Array | None  # their ids
    hashes: Array  # of the id, or else of the row's position
    values: dict[str, Array]  # NaN where missing
    attributes: dict[str, pa.Array] = field(default_factory=dict)
    unassigned: Counter[str] = field(default_factory=Counter)  # rows left out, by experiment
    infinite: set[tuple[str, str, str]] = field(default_factory=set)  # (experiment, arm, column)

    def take(self, positions: Array) -> "Rows":
        """Some rows, without the notes on the batch as a whole."""
        codes, used = pd.factorize(self.codes[positions])
        return Rows(
            [self.arms[code] for code in used],
            codes,
            None if self.units is None else self.units.take(positions),
            self.hashes[positions],
            {name: column[positions] for name, column in self.values.items()},
            {name: column.take(positions) for name, column in self.attributes.items()},
        )

    def hashes_in_experiment(self) -> Array:
        """A hash of the unit and its experiment: a unit may take part in many."""
        experiments = hashing.hash_text([f"{experiment}\n" for experiment, _ in self.arms])
        return hashing.mix(self.hashes) ^ experiments[self.codes]


def parse(batch: Batch, labels: Labels, columns: Sequence[str]) -> Rows:
    """Read a batch's labels as text, and `columns` as numbers."""
    table = batch.table
    (by_experiment, experiments), (by_arm, arms) = (
        _factorize(table[name], name) for name in (labels.experiment, labels.arm)
    )
    codes, pairs = pd.factorize(by_experiment * len(arms) + by_arm)
    named = [(experiments[pair // len(arms)], arms[pair % len(arms)]) for pair in pairs.tolist()]
    assigned = np.array([all(pair) for pair in named], bool)
    if labels.unit is None:
        units, first = None, (batch.part << 40) + batch.start
        hashes = hashing.mix(np.arange(first, first + len(table), dtype=np.uint64))
    else:
        units = table[labels.unit]
        if units.null_count or not pa.types.is_integer(units.type):
            units = _ids(units)
            for row in np.flatnonzero(np.asarray(pc.equal(units, "")) & assigned[codes])[:1]:
                raise InputError(
                    f"{batch.origin} {batch.lines[row]} has no {labels.unit!r}. Fill in the "
                    "cell, or delete the row."
                )
        hashes = hashing.hash_ids(units)

    values, infinite = {}, set()
    for name in columns:
        values[name] = column = _numbers(batch, name)
        if _may_be_huge(column) and (beyond := np.abs(column) > LARGEST).any():
            values[name] = np.where(beyond, np.nan, column)
            infinite |= {(*named[code], name) for code in np.unique(codes[beyond])}
    attributes = {name: table[column] for name, column in labels.attributes.items()}
    rows, unassigned = Rows(named, codes, units, hashes, values, attributes), Counter[str]()
    if not assigned.all():
        for code, count in zip(
            *np.unique(codes[~assigned[codes]], return_counts=True), strict=True
        ):
            unassigned[named[code][0]] += int(count)
        rows = rows.take(np.flatnonzero(assigned[codes]))
    return replace(rows, unassigned=unassigned, infinite=infinite)


def _factorize(column: pa.Array, name: str) -> tuple[Array, list[str]]:
    """Codes and their distinct labels. A missing label is the empty one."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    if len(coded.dictionary) > MAX_LABELS:
        raise InputError(
            f"column {name!r} has more than {MAX_LABELS:,} different values, the limit for "
            "experiments or arms. Check that it does not hold unit ids."
        )
    spellings = [*map(cells.to_label, _text(coded.dictionary).to_pylist()), ""]
    codes, labels = pd.factorize(np.array(spellings, object))
    return codes.take(coded.indices.cast(pa.int64()).fill_null(-1)), labels.tolist()


def _may_be_huge(column: Array) -> bool:
    """A quick test that nearly all columns without gaps pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        return not column @ column < LARGEST


def _text(column: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.to_text(column).fill_null(""))


def _ids(column: pa.Array) -> pa.Array:
    """Ids as text. One gap in a column of integers makes pandas write all the rest as 1000.0."""
    ids = _text(column)
    if not pc.ends_with(ids, ".0").true_count:
        return ids
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")


def _numbers(batch: Batch, name: str) -> Array:
    try:
        return cells.to_numbers(batch.table[name], batch.decimal)
    except cells.CellError as error:
        where = f"{batch.origin} {batch.lines[error.position]}"
        raise InputError(f"{where}, column {name!r}: {error}") from None
