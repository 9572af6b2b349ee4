"""Rows that are already in memory."""

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa

from proxyrank.io.layouts import Columns
from proxyrank.io.sources.batches import SAMPLE_ROWS, Batch, Marks, Piece, batch_rows, whole


class Frame:
    """A table in memory. `lines` are its rows' numbers in messages."""

    row_word = "row"

    def __init__(
        self, table: pa.Table, name: str, lines: Sequence[int] | None = None, delimiter: str = ","
    ) -> None:
        self.table, self.name, self.delimiter = table, name, delimiter
        self.columns = Columns.of(table.column_names, name)
        self.lines = range(len(table)) if lines is None else lines
        self.size, self.rows = table.nbytes, float(len(table))
        self.sample = whole(self._select(self.columns.positions).slice(0, SAMPLE_ROWS))

    def pieces(self, labels: list[str], numbers: Marks) -> Iterator[Piece]:
        table = self._select(self.columns.select([*labels, *numbers], self.name))
        step = batch_rows(len(numbers))
        for start in range(0, len(table), step):
            rows = whole(table.slice(start, step))
            batch = Batch(rows, start, self.lines[start : start + step])
            yield Piece([batch], self.size * len(rows) / len(table))

    def _select(self, positions: dict[str, int]) -> pa.Table:
        return self.table.select(list(positions.values())).rename_columns(list(positions))


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """A DataFrame's columns and named index levels. A column of mixed types becomes text."""
    if levels := [name for name in frame.index.names if name and name not in frame]:
        frame = frame.reset_index(levels)
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError):
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=list(map(str, frame.columns)))
