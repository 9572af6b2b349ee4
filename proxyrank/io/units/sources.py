"""Files and frames as streams of batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io import cells, files, tables
from proxyrank.io.units.rows import Batch

BATCH_CELLS = 2**22
BATCH_ROWS = 2**18
CSV_BLOCK_BYTES = 2**22


class Piece(NamedTuple):
    """A thread's next share of the work. Its batches may still be unread."""

    batches: Iterable[Batch]
    size: float  # its part of its source's `size`


class Source(Protocol):
    size: int  # in bytes, as stored
    rows: float  # estimated, for a text file
    sample: pa.RecordBatch  # the columns, with their first rows if that costs nothing

    def pieces(self, part: int, labels: list[str], values: list[str]) -> Iterator[Piece]: ...


def open_sources(source: Any) -> list[Source]:
    if isinstance(source, pd.DataFrame):
        return [Frame(tables.to_arrow(source), "the DataFrame row")]
    if hasattr(source, "__arrow_c_stream__"):
        return [Frame(pa.table(source), "the table row")]
    return [_open_file(path) for path in files.find_files(source)]


def _open_file(path: Path) -> Source:
    if path.suffix.lower() in files.SPREADSHEETS:
        sheet = tables.read_table(path).drop(columns="column 1", errors="ignore")  # row numbers
        text = tables.to_arrow(sheet.reset_index(drop=True))
        return Frame(text, f"{path} row", sheet.index.to_numpy(), sheet.attrs["decimal"])
    with files.reading(path):
        with path.open("rb") as file:  # some engines give their Parquet files no suffix
            is_parquet = file.read(4) == b"PAR1" or path.suffix.lower() in files.PARQUET
        return Parquet(path) if is_parquet else Csv(path)


def batch_rows(columns: int) -> int:
    return min(BATCH_ROWS, BATCH_CELLS // max(columns, 1))


class Frame:
    """A table in memory."""

    def __init__(
        self, table: pa.Table, origin: str, lines: Any = None, decimal: str | None = "."
    ) -> None:
        files.check_header(table.column_names, origin.removesuffix(" row"))
        self.table, self.origin, self.decimal = table, origin, decimal
        self.lines = range(len(table)) if lines is None else lines
        self.size, self.rows = table.nbytes, float(len(table))
        self.sample = whole(table.slice(0, 1000))

    def pieces(self, part: int, labels: list[str], values: list[str]) -> Iterator[Piece]:
        table, step = self.table.select(list({*labels, *values})), batch_rows(len(values))
        for start in range(0, len(table), step):
            rows, lines = whole(table.slice(start, step)), self.lines[start : start + step]
            batch = Batch(rows, part, start, self.origin, lines, self.decimal)
            yield Piece([batch], self.size * len(rows) / len(table))


class Parquet:
    """A Parquet file, whose row groups are read by different threads."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size
        with pq.ParquetFile(path) as file:
            self.rows, schema = float(file.metadata.num_rows), file.schema_arrow
        self.stored = {name.strip(): name for name in schema.names if "__index_level" not in name}
        files.check_header([name.strip() for name in schema.names], str(path))
        empty = whole(schema.empty_table().select(list(self.stored.values())))
        self.sample = _with_partitions(empty.rename_columns(list(self.stored)), path)

    def pieces(self, part: int, labels: list[str], values: list[str]) -> Iterator[Piece]:
        metadata, step = pq.read_metadata(self.path), batch_rows(len(values))
        counts = np.array([metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)])
        starts = counts.cumsum() - counts
        names = [name for name in self.stored if name in {*labels, *values}]

        def read(groups: list[int]) -> Iterator[Batch]:
            start, coded = int(starts[groups[0]]), [self.stored.get(name) for name in labels[:2]]
            options = {"read_dictionary": list(filter(None, coded)), "buffer_size": 2**16}
            with (
                files.reading(self.path),
                pq.ParquetFile(self.path, metadata=metadata, pre_buffer=False, **options) as file,
            ):
                stored = [self.stored[name] for name in names]
                for rows in file.iter_batches(step, groups, stored, use_threads=False):
                    table = _with_partitions(rows.rename_columns(names), self.path)
                    lines = range(start + 1, start + 1 + len(rows))
                    yield Batch(table, part, start, f"{self.path} row", lines)
                    start += len(rows)

        # Small row groups go together, to fill a batch.
        for groups in np.split(np.arange(len(counts)), 1 + np.flatnonzero(np.diff(starts // step))):
            if count := counts[groups].sum():
                yield Piece(read(groups.tolist()), self.size * count / self.rows)


class Csv:
    """A text file, perhaps compressed. No column's type is guessed: labels are text."""

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.layout = path, path.stat().st_size, files.sniff(path)
        named = [name for name in self.layout.header if name]
        self.last = named[-1]
        rows = [row for row in self.layout.rows if len(row) == len(self.layout.header)]
        text = [[row[self.layout.header.index(name)] for row in rows] for name in named]
        sample = pa.record_batch([pa.array(column, pa.string()) for column in text], names=named)
        self.sample = _with_partitions(sample, path)
        width = np.mean([len(",".join(row)) + 1 for row in rows] or 1)
        self.rows = float(self.size / width * (1 if path.suffix.lower() == ".csv" else 5))

    def pieces(self, part: int, labels: list[str], values: list[str]) -> Iterator[Piece]:
        layout, start, line = self.layout, 0, self.layout.header_line + 1
        names = [name for name in layout.header if name in {*labels, *values, self.last}]
        with files.reading(self.path):
            for rows in self._batches(names, set(values) - set(labels)):
                lines, line = np.arange(line, line + len(rows)), line + len(rows)
                if cells.is_text(rows[self.last]):
                    self._refuse_open_quote(rows[self.last], lines)
                if rows.column(0).null_count:
                    filled = np.logical_or.reduce([pc.is_valid(column) for column in rows.columns])
                    rows, lines = rows.filter(filled), lines[filled]
                table = _with_partitions(rows, self.path)
                batch = Batch(table, part, start, f"{self.path} line", lines, layout.decimal)
                yield Piece([batch], self.size * len(rows) / self.rows)
                start += len(rows)

    def _refuse_open_quote(self, last_cells: pa.Array, lines: Array) -> None:
        """A quote left open in a line's last cell swallows the lines below, with no other sign."""
        for row in np.flatnonzero(pc.match_substring(last_cells, "\n").fill_null(False)):
            delimiters = last_cells[row].as_py().count(self.layout.delimiter)
            if delimiters >= len(self.layout.header) - 1:
                raise InputError(
                    f"{self.path} line {lines[row]} opens a quote that takes in the rows below it. "
                    "Close the quote, or delete it."
                )

    def _batches(self, names: list[str], numeric: set[str]) -> Iterator[pa.RecordBatch]:
        """Arrow reads plain numbers fastest. From the first that is not plain, all come as text."""
        text, done = dict.fromkeys(names, pa.string()), 0
        if self.layout.decimal == ".":
            with suppress(pa.ArrowInvalid):
                for rows in self._read(text | dict.fromkeys(numeric, pa.float64())):
                    yield rows
                    done += 1
                return
        yield from islice(self._read(text), done, None)

    def _read(self, types: dict[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        layout, uneven = self.layout, []

        def on_uneven(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.replace(layout.delimiter, "").strip():
                return "skip"
            uneven.append(row)
            return "error"

        try:
            yield from pyarrow.csv.open_csv(
                self.path,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=CSV_BLOCK_BYTES,
                    skip_rows=layout.header_line,
                    column_names=layout.header,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_uneven,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                    include_columns=list(types),
                ),
            )
        except pa.ArrowInvalid:
            for row in uneven:
                raise InputError(
                    f"{self.path} line {row.number} has {row.actual_columns} cells, and the header "
                    f"has {row.expected_columns}. Complete or delete the line, and put quotes "
                    f"around any cell that holds {layout.delimiter!r}."
                ) from None
            raise


def is_numeric(column: pa.Array) -> bool:
    """Whether a sampled column holds numbers, perhaps written as text."""
    if cells.is_text(column):
        return len(column) > 0 and cells.mostly_numbers(column)
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(is_kind(column.type) for is_kind in (*kinds, pa.types.is_null))


def whole(table: pa.Table) -> pa.RecordBatch:
    columns: Sequence[pa.Array] = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ]
    return pa.record_batch(columns, names=table.column_names)


def _with_partitions(rows: pa.RecordBatch, path: Path) -> pa.RecordBatch:
    """Add the columns that folders such as `experiment=007` stand for, as text."""
    for folder in reversed(path.parent.parts):
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in rows.schema.names:
            label = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            column = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), [label])
            rows = rows.append_column(name, column)
    return rows
