"""Rows from CSV."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io import files, layouts
from proxyrank.io.sources.batches import Batch, Marks, Piece, with_partitions

CSV_BLOCK_BYTES = 2**22
UNEVEN_ROWS = 100  # passed over, so that the rows above the first can be counted and checked


class Csv:
    """A text file, perhaps compressed. No column's type is guessed: labels are text."""

    row_word = "line"

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.size = path, str(path), path.stat().st_size
        self.layout = layout = layouts.sniff(path)
        self.delimiter, self.width = layout.delimiter, len(layout.header)
        self.columns = layouts.Columns.of(layout.header, self.name)
        rows = [row for row in layout.rows if len(row) == self.width]
        sample = {
            name: pa.array([row[position] for row in rows], pa.string())
            for name, position in self.columns.positions.items()
        }
        self.sample = with_partitions(pa.record_batch(sample), path)
        length = np.mean([len(",".join(row)) + 1 for row in rows] or 4 * self.width)
        packing = 1 if path.suffix.lower() == ".csv" else 5
        self.rows = float(self.size / length * packing) if layout.has_rows else 0.0

    def pieces(self, labels: list[str], numbers: Marks) -> Iterator[Piece]:
        positions = self.columns.select([*labels, *numbers], self.name) or {"": 0}
        plain = [
            p for name, p in positions.items() if numbers.get(name) == "." and name not in labels
        ]
        start = 0
        with files.reading(self.path):
            for rows, lines in self._numbered(list(positions.values()), plain):
                rows = rows.select(list(map(str, positions.values())))
                if rows.column(0).null_count:
                    filled = np.logical_or.reduce([pc.is_valid(column) for column in rows.columns])
                    rows, lines = rows.filter(filled), lines[filled]
                table = with_partitions(rows.rename_columns(list(positions)), self.path)
                yield Piece([Batch(table, start, lines)], self.size * len(rows) / self.rows)
                start += len(rows)

    def _numbered(
        self, wanted: list[int], plain: list[int]
    ) -> Iterator[tuple[pa.RecordBatch, Array]]:
        """Batches with each row's line number. The first faulty row in the file is an error."""
        first, done, breaks = self.layout.header_line + 1, 0, 0
        blank: set[int] = set()  # Arrow numbers rows as if no cell held a line break
        uneven: dict[int, int] = {}

        def on_uneven(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.delimiter, "").strip():
                uneven[row.number] = row.actual_columns
            else:
                blank.add(row.number)
            return "skip" if len(uneven) < UNEVEN_ROWS else "error"

        try:
            for rows in self._batches(wanted, plain, on_uneven):
                skipped = np.array(sorted({*blank, *uneven}), int)
                numbers = first + done + np.arange(len(rows))
                numbers += np.searchsorted(skipped - np.arange(len(skipped)), numbers, "right")
                above = np.searchsorted(numbers, min(uneven)) if uneven else len(rows)
                spans = self._line_breaks(rows[:above], numbers + breaks)
                lines = numbers[:above] + breaks + spans.cumsum() - spans
                done, breaks = done + len(rows), breaks + int(spans.sum())
                if above < len(rows):
                    break
                yield rows, lines
        except pa.ArrowInvalid as error:
            if not uneven and self.layout.quoted and "straddl" in str(error):
                raise InputError(
                    f"{self.path} has a quote that never closes, on or below line "
                    f"{first + done + breaks}. Close the quote, or delete it."
                ) from None
            if not uneven:
                raise
        if uneven:
            count = uneven[min(uneven)]
            raise InputError(
                f"{self.path} line {min(uneven) + breaks} has {count} cells, and the header has "
                f"{self.width}. Complete or delete the line, close any open quote, and put quotes "
                f"around any cell that holds {self.delimiter!r}."
            )

    def _line_breaks(self, rows: pa.RecordBatch, lines: Array) -> Array:
        """How many line breaks each row's cells hold. Refuse a stray quote that swallows rows."""
        breaks, swallowing = np.zeros(len(rows), int), []
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            if not self.layout.quoted or pa.types.is_floating(column.type):
                continue
            content = (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
            if b"\n" in content or b"\r" in content:
                counts = pc.count_substring_regex(column, r"\r\n?|\n").fill_null(0).to_numpy()
                breaks += counts
                broken = np.flatnonzero(counts)
                cells = column.take(broken).cast(pa.binary()).to_pylist()
                swallowing += [
                    row
                    for row, cell in zip(broken, cells, strict=True)
                    if self._holds_rows(cell, int(name))
                ]
        for row in sorted(swallowing)[:1]:
            raise InputError(
                f"{self.path} line {lines[row] + breaks[:row].sum()} opens a quote that takes in "
                "the rows below it. Close the quote, or delete it."
            )
        return breaks

    def _holds_rows(self, cell: bytes, position: int) -> bool:
        """Whether a cell holds the rest of its own row and then the cells of the next."""
        own, *below = cell.splitlines()
        mark = self.delimiter.encode()
        counts = [line.count(mark) for line in below if line.strip()]
        if not counts or own.count(mark) < self.width - 1 - position:
            return False
        return self.width - 1 in counts or counts == [position]

    def _batches(
        self, wanted: list[int], plain: list[int], on_uneven: object
    ) -> Iterator[pa.RecordBatch]:
        """Arrow reads plain numbers fastest. From the first that is not plain, all come as text."""
        # A stray quote may be in any column.
        others = dict.fromkeys(range(self.width) if self.layout.quoted else (), pa.binary())
        text, done = others | dict.fromkeys(wanted, pa.string()), 0
        if plain:
            with suppress(pa.ArrowInvalid):
                for rows in self._open(text | dict.fromkeys(plain, pa.float64()), on_uneven):
                    yield rows
                    done += 1
                return
        yield from islice(self._open(text, on_uneven), done, None)

    def _open(self, types: dict[int, pa.DataType], on_uneven: object) -> Iterator[pa.RecordBatch]:
        """Columns are named by position, since the header's names may be repeated or empty."""
        return pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=CSV_BLOCK_BYTES,
                skip_rows=self.layout.header_line,
                column_names=list(map(str, range(self.width))),
                encoding=self.layout.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                escape_char=self.layout.escape or False,
                newlines_in_values=self.layout.quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(position): kind for position, kind in types.items()},
                null_values=[""],
                strings_can_be_null=True,
                include_columns=list(map(str, types)),
            ),
        )
