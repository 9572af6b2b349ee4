"""Rows from Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from proxyrank.io import files, layouts
from proxyrank.io.units.rows import Batch
from proxyrank.io.units.sources.pieces import Piece, batch_rows, whole, with_partitions


class Parquet:
    """A Parquet file, whose row groups are read by different threads."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size
        with pq.ParquetFile(path) as file:
            self.rows, schema = float(file.metadata.num_rows), file.schema_arrow
        self.stored = {name.strip(): name for name in schema.names if "__index_level" not in name}
        layouts.check_header([name.strip() for name in schema.names], str(path))
        empty = whole(schema.empty_table().select(list(self.stored.values())))
        self.sample = with_partitions(empty.rename_columns(list(self.stored)), path)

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
                    table = with_partitions(rows.rename_columns(names), self.path)
                    lines = range(start + 1, start + 1 + len(rows))
                    yield Batch(table, part, start, f"{self.path} row", lines)
                    start += len(rows)

        # Small row groups go together, to fill a batch.
        for groups in np.split(np.arange(len(counts)), 1 + np.flatnonzero(np.diff(starts // step))):
            if count := counts[groups].sum():
                yield Piece(read(groups.tolist()), self.size * count / self.rows)
