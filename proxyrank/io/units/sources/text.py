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
from proxyrank.io import cells, files, layouts
from proxyrank.io.units.rows import Batch
from proxyrank.io.units.sources.pieces import Piece, with_partitions

CSV_BLOCK_BYTES = 2**22


class Csv:
    """A text file, perhaps compressed. No column's type is guessed: labels are text."""

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.layout = path, path.stat().st_size, layouts.sniff(path)
        named = [name for name in self.layout.header if name]
        self.last = named[-1]
        rows = [row for row in self.layout.rows if len(row) == len(self.layout.header)]
        text = [[row[self.layout.header.index(name)] for row in rows] for name in named]
        sample = pa.record_batch([pa.array(column, pa.string()) for column in text], names=named)
        self.sample = with_partitions(sample, path)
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
                table = with_partitions(rows, self.path)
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
