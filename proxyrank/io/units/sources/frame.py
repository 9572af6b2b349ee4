"""Rows that are already in memory."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.csv

from proxyrank.io import layouts
from proxyrank.io.units.rows import Batch
from proxyrank.io.units.sources.pieces import Piece, batch_rows, whole


class Frame:
    """A table in memory."""

    def __init__(
        self, table: pa.Table, origin: str, lines: Any = None, decimal: str | None = "."
    ) -> None:
        layouts.check_header(table.column_names, origin.removesuffix(" row"))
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
