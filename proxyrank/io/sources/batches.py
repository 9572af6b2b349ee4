"""What every source gives: its rows in batches, grouped into a piece for each thread."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from proxyrank.archive import Array
from proxyrank.io.layouts import Columns

BATCH_CELLS = 2**22
BATCH_ROWS = 2**18
SAMPLE_ROWS = 100

Marks = Mapping[str, str | None]  # columns of numbers, and the decimal mark of each


class Batch(NamedTuple):
    """Rows as they were read."""

    table: pa.RecordBatch
    start: int  # the first row's position in its source
    lines: Sequence[int] | Array  # each row's number in messages


class Piece(NamedTuple):
    """A thread's next share of the work. Its batches may still be unread."""

    batches: Iterable[Batch]
    size: float  # its part of its source's `size`


class Source(Protocol):
    """A file or a table in memory."""

    name: str
    row_word: str  # "line" or "row", for messages
    delimiter: str  # as a hint at the decimal mark
    columns: Columns
    size: int  # in bytes, as stored
    rows: float  # estimated, for a text file
    sample: pa.RecordBatch  # every column, with the first rows if they cost nothing to read

    def pieces(self, labels: list[str], numbers: Marks) -> Iterator[Piece]:
        """The rows, with these columns. Text among the `labels` is never read as a number."""


def batch_rows(columns: int) -> int:
    return min(BATCH_ROWS, BATCH_CELLS // max(columns, 1))


def whole(table: pa.Table) -> pa.RecordBatch:
    columns: Sequence[pa.Array] = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ]
    return pa.record_batch(columns, names=table.column_names)


def with_partitions(rows: pa.RecordBatch, path: Path) -> pa.RecordBatch:
    """Add the columns that folders such as `experiment=007` stand for, as text."""
    for folder in reversed(path.parent.parts):
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in rows.schema.names:
            label = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            column = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), [label])
            rows = rows.append_column(name, column)
    return rows
