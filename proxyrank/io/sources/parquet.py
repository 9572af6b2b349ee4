"""Rows from Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from proxyrank.io import files
from proxyrank.io.layouts import Columns
from proxyrank.io.sources.batches import Batch, Marks, Piece, batch_rows, whole, with_partitions


class Parquet:
    """A Parquet file, whose row groups are read by different threads."""

    row_word, delimiter = "row", ","

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.size = path, str(path), path.stat().st_size
        with pq.ParquetFile(path) as file:
            self.rows, self.schema = float(file.metadata.num_rows), file.schema_arrow
        self.columns = Columns.of(self.schema.names, self.name)
        positions = self.columns.positions
        empty = whole(self.schema.empty_table().select(list(positions.values())))
        self.sample = with_partitions(empty.rename_columns(list(positions)), path)

    def pieces(self, labels: list[str], numbers: Marks) -> Iterator[Piece]:
        metadata, step = pq.read_metadata(self.path), batch_rows(len(numbers))
        counts = np.array([metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)])
        starts = counts.cumsum() - counts
        # Partitions may supply every column that is asked for, and the rows must still be counted.
        positions = self.columns.select([*labels, *numbers], self.name) or {"": 0}
        stored = {name: self.schema.names[position] for name, position in positions.items()}
        coded = [stored[name] for name in labels[:2] if name in stored]  # experiment and arm

        def read(groups: list[int]) -> Iterator[Batch]:
            start = int(starts[groups[0]])
            options = {"read_dictionary": coded, "buffer_size": 2**16, "pre_buffer": False}
            with (
                files.reading(self.path),
                pq.ParquetFile(self.path, metadata=metadata, **options) as file,
            ):
                for rows in file.iter_batches(step, groups, [*stored.values()], use_threads=False):
                    table = with_partitions(rows.rename_columns(list(stored)), self.path)
                    yield Batch(table, start, range(start + 1, start + 1 + len(rows)))
                    start += len(rows)

        # Small row groups go together, to fill a batch.
        for groups in np.split(np.arange(len(counts)), 1 + np.flatnonzero(np.diff(starts // step))):
            if count := counts[groups].sum():
                yield Piece(read(groups.tolist()), self.size * count / self.rows)
