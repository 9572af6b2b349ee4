"""A batch of unit-level rows, from Arrow as any source gives it to the arrays that tasks take."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io import cells, naming
from proxyrank.io.sources.batches import Batch, Marks
from proxyrank.io.units import hashing
from proxyrank.io.units.plan import Labels

MAX_LABELS = 100_000
LARGEST = 1e140  # beyond this, sums of squares overflow
TYPOS = 2  # a column with more words than this among a batch's numbers is a column of text


class NotNumericError(InputError):
    """A column whose first rows were numbers, and that turns out to hold text."""

    column: str
    reason: str


class Origin(NamedTuple):
    """Where batches come from."""

    part: int  # which file or partition
    place: str  # such as "units.csv line"
    marks: Marks  # the columns to read as numbers


class Group(NamedTuple):
    """The rows of one arm, or of its part in one stratum."""

    experiment: str
    arm: str
    stratum: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rows:
    """Rows that have an experiment and an arm."""

    groups: list[Group]
    codes: Array  # each row's position in `groups`
    units: pa.Array | None  # their ids
    hashes: Array  # of the id, or else of the row's position
    values: dict[str, Array]  # NaN where missing
    attributes: dict[str, pa.Array] = field(default_factory=dict)
    possible_ids: dict[str, pa.Array] = field(default_factory=dict)
    complete: set[str] = field(default_factory=set)  # values known to have no gaps
    unassigned: Counter[str] = field(default_factory=Counter)  # rows left out, by experiment
    infinite: set[tuple[str, str, str]] = field(default_factory=set)  # (experiment, arm, column)

    def take(self, positions: Array) -> "Rows":
        """Some rows, without the notes on the batch as a whole."""
        codes, used = pd.factorize(self.codes[positions])
        return Rows(
            [self.groups[code] for code in used],
            codes,
            None if self.units is None else self.units.take(positions),
            self.hashes[positions],
            {name: column[positions] for name, column in self.values.items()},
            {name: column.take(positions) for name, column in self.attributes.items()},
            {name: column.take(positions) for name, column in self.possible_ids.items()},
            self.complete,
        )

    def hashes_in_experiment(self) -> Array:
        """A hash of the unit and its experiment: a unit may take part in many."""
        return hashing.mix(self.hashes) ^ self.experiment_hashes()[self.codes]

    def experiment_hashes(self) -> Array:
        """A hash of each group's experiment."""
        return hashing.hash_text([f"{group.experiment}\n" for group in self.groups])


def parse(batch: Batch, origin: Origin, labels: Labels) -> Rows:
    """Read a batch's labels as text, and its other columns as numbers."""
    table = batch.table
    codes, groups = _groups(table, labels)
    assigned = np.array([bool(group.experiment and group.arm) for group in groups], bool)
    if labels.unit is None:
        units, first = None, (origin.part << 40) + batch.start
        hashes = hashing.mix(np.arange(first, first + len(table), dtype=np.uint64))
    else:
        units = to_ids(table[labels.unit])
        if units.null_count:
            for row in np.flatnonzero(np.asarray(units.is_null()) & assigned[codes])[:1]:
                raise InputError(
                    f"{origin.place} {batch.lines[row]} has no {labels.unit!r}. Fill in the "
                    "cell, or delete the row."
                )
            units = cells.to_text(units).fill_null("")
        hashes = hashing.hash_ids(units)

    values, infinite, complete = {}, set(), set()
    for name in origin.marks:
        column = _numbers(batch, origin, name)
        if name in labels.blank_as_zero and table[name].type != pa.null():
            column = np.where(np.isnan(column), 0, column)
        if _is_plain(column):
            complete.add(name)
        elif (beyond := np.abs(column) > LARGEST).any():
            column = np.where(beyond, np.nan, column)
            infinite |= {(*groups[code][:2], name) for code in np.unique(codes[beyond])}
        values[name] = column
    attributes = {name: table[column] for name, column in labels.attributes.items()}
    possible_ids = {name: table[name] for name in labels.possible_ids}
    rows = Rows(groups, codes, units, hashes, values, attributes, possible_ids, complete)
    unassigned = Counter[str]()
    if not assigned.all():
        sizes = np.bincount(codes, minlength=len(groups))
        for code in np.flatnonzero(~assigned):
            unassigned[groups[code].experiment] += int(sizes[code])
        rows = rows.take(np.flatnonzero(assigned[codes]))
    return replace(rows, unassigned=unassigned, infinite=infinite)


def to_ids(column: pa.Array) -> pa.Array:
    """Ids as integers or text, null where missing. 1000.0, as pandas may write it, is 1000."""
    column = cells.as_integers(column)
    if pa.types.is_integer(column.type):
        return column
    ids = pc.utf8_trim_whitespace(cells.to_text(column))
    if pc.ends_with(ids, ".0").true_count or pc.ends_with(ids, "00").true_count:
        ids = pc.replace_substring_regex(ids, r"^(-?\d+)\.0+$", r"\1")
    missing = pc.is_in(ids, pa.array(["", *naming.NO_EXPERIMENT], ids.type))
    return pc.if_else(missing, None, ids) if missing.true_count else ids


def _groups(table: pa.RecordBatch, labels: Labels) -> tuple[Array, list[Group]]:
    """Each row's code, and the distinct groups. A missing label is the empty one."""
    codes, experiments = _factorize(table, labels.experiment, naming.experiment_label)
    keys: list[tuple[str, ...]] = [(experiment,) for experiment in experiments]
    tidy_arm = naming.label_rules(labels.control)["arm"]
    for name, tidy in {
        labels.arm: tidy_arm,
        **dict.fromkeys(labels.strata, naming.to_label),
    }.items():
        own, names = _factorize(table, name, tidy)
        codes, pairs = _renumbered(codes * len(names) + own, len(keys) * len(names))
        keys = [(*keys[pair // len(names)], names[pair % len(names)]) for pair in pairs.tolist()]
    return codes, [Group(key[0], key[1], key[2:]) for key in keys]


def _renumbered(codes: Array, limit: int) -> tuple[Array, Array]:
    """Codes below `limit` as consecutive ones, and the old code of each."""
    if limit > len(codes):
        return pd.factorize(codes)
    used = np.bincount(codes, minlength=limit) > 0  # much faster than hashing
    return (used.cumsum() - 1).take(codes), np.flatnonzero(used)


def _factorize(
    table: pa.RecordBatch, name: str, tidy: Callable[[str], str]
) -> tuple[Array, list[str]]:
    column = table[name]
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    if len(coded.dictionary) > MAX_LABELS:
        raise InputError(
            f"column {name!r} has more than {MAX_LABELS:,} different values, the limit for "
            "experiments, arms or strata. Check that it does not hold unit ids."
        )
    spellings = [*map(tidy, cells.to_text(coded.dictionary).fill_null("").to_pylist()), ""]
    codes, labels = pd.factorize(np.array(spellings, object))
    indices = coded.indices.cast(pa.int64()).fill_null(-1) if coded.null_count else coded.indices
    return codes.take(indices.to_numpy()), labels.tolist()


def _is_plain(column: Array) -> bool:
    """Whether it has no gap and no huge value, in one quick pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(column @ column < LARGEST)


def _numbers(batch: Batch, origin: Origin, name: str) -> Array:
    try:
        return cells.to_numbers(batch.table[name], origin.marks[name])
    except cells.CellError as fault:
        where = f"{origin.place} {batch.lines[fault.position]}"
        message = f"{where}, column {name!r}: {fault}"
        if fault.words <= TYPOS:
            raise InputError(
                f"{message} If it is no metric, list those with `--metrics`."
            ) from None
        error = NotNumericError(message)
        error.column, error.reason = name, f"the column is not numeric, as {where} shows"
        raise error from None
