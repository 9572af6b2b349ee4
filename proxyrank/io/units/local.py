"""Run tasks over files and frames on this machine's cores, in bounded memory."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from proxyrank.errors import InputError
from proxyrank.io import cells, files, naming, sources
from proxyrank.io.sources.batches import SAMPLE_ROWS, Batch, Marks, Piece, Source
from proxyrank.io.units import hashing
from proxyrank.io.units.plan import Header, Labels
from proxyrank.io.units.rows import Origin, Rows, parse
from proxyrank.io.units.tasks import Task
from proxyrank.progress import progress_bar

THREADS = min(os.cpu_count() or 1, 4)  # each keeps its own sums
SHARD_CELLS = 2**21  # rows × columns that are gathered by cluster in memory at once


class LocalEngine:
    def __init__(self, source: Any, progress: bool) -> None:
        self.sources, self.progress = sources.open_sources(source), progress
        # Files may spell a column differently, or lack it. The first spelling stands for all.
        numeric: dict[str, bool] = {}
        self.spellings: list[dict[str, str]] = []
        for sample in (part.sample for part in self.sources):
            spelling = naming.under_known_names(sample.schema.names, numeric)
            for name, own in spelling.items():
                numeric[name] = numeric.get(name) or cells.is_numeric(sample[own])
            self.spellings.append(spelling)
        repeated = frozenset(name for part in self.sources for name in part.columns.repeated)
        self.header = Header(
            files.describe(source),
            list(numeric),
            [name for name in numeric if numeric[name]],
            repeated,
        )

    def first_rows(self, columns: list[str]) -> dict[str, pa.Array]:
        """The first cells of those columns that the first file has."""
        source, spelling = self.sources[0], self.spellings[0]
        own = {name: spelling[name] for name in columns if name in spelling}
        rows = source.sample
        if own and not len(rows):
            piece = next(source.pieces([], dict.fromkeys(own.values(), ".")))
            rows = next(iter(piece.batches)).table
        return {name: rows[column][:SAMPLE_ROWS] for name, column in own.items()}

    def run(self, labels: Labels, task: Task, columns: list[str]) -> Any:
        """The task's result over all the rows."""
        copies = [deepcopy(task) for _ in range(THREADS)]
        self._scan(labels, columns, lambda thread, rows: copies[thread].add(rows))
        with ThreadPoolExecutor(THREADS) as threads:
            return task.merge(list(threads.map(lambda copy: copy.finish(), copies)))

    def run_by_unit(self, labels: Labels, task: Task, columns: list[str]) -> Any:
        """As `run`, but a unit's rows all reach one copy of the task, by way of scratch files."""
        shards = ceil(sum(part.rows for part in self.sources) * (len(columns) + 2) / SHARD_CELLS)
        with TemporaryDirectory(prefix="proxyrank-") as scratch:

            def spill(thread: int, rows: Rows) -> None:
                shard = hashing.buckets(rows.hashes_in_experiment(), shards, "shard")
                order = np.argsort(shard, kind="stable")
                parts = [rows.take(part) for part in np.split(order, np.bincount(shard).cumsum())]
                parts[0] = replace(parts[0], unassigned=rows.unassigned, infinite=rows.infinite)
                for number, part in enumerate(parts[:shards]):
                    with Path(scratch, f"{number}-{thread}").open("ab") as file:
                        pickle.dump(part, file)

            def reduce(shard: int) -> Any:
                paths = [Path(scratch, f"{shard}-{thread}") for thread in range(THREADS)]
                copy = deepcopy(task)
                for rows in _unspilled(path for path in paths if path.exists()):
                    copy.add(rows)
                return copy.finish()

            self._scan(labels, columns, spill)
            merged = deepcopy(task).finish()
            with ThreadPoolExecutor(THREADS) as threads, threadpool_limits(1):
                firsts = range(0, shards, THREADS)
                for first in progress_bar(firsts, label="Clusters", show=self.progress):
                    merged = task.merge(
                        [merged, *threads.map(reduce, range(first, first + THREADS))]
                    )
            return merged

    def _scan(self, labels: Labels, columns: list[str], use: Callable[[int, Rows], None]) -> None:
        """Deal pieces to the threads in turn, so that every run adds in the same order."""

        def work(thread: int, piece: Piece, origin: Origin, spelling: dict[str, str]) -> float:
            for batch in piece.batches:
                use(thread, parse(_conformed(batch, spelling, names), origin, labels))
            return piece.size

        def pieces() -> Iterator[tuple[Piece, Origin, dict[str, str]]]:
            for part, source in enumerate(self.sources):
                spelling = self.spellings[part]
                marks = _decimal_marks(source, spelling, labels, columns)
                origin = Origin(part, f"{source.name} {source.row_word}", marks)
                _check_labels(source, spelling, labels)
                text = [spelling[n] for n in names if n in spelling and n not in marks]
                text += [spelling[n] for n in labels.columns if n in spelling and n in marks]
                numbers = {spelling[n]: mark for n, mark in marks.items() if n in spelling}
                for piece in source.pieces(text, numbers):
                    yield piece, origin, spelling

        names = list(dict.fromkeys([*labels.columns, *labels.possible_ids, *columns]))
        total = sum(part.size for part in self.sources)
        bar = progress_bar(
            label="Reading", show=self.progress, total=total, unit="B", unit_scale=True
        )
        with bar, threadpool_limits(1), ExitStack() as stack:
            threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(THREADS)]
            pending: deque[Future] = deque()
            for turn, job in enumerate(pieces()):
                pending.append(threads[turn % THREADS].submit(work, turn % THREADS, *job))
                if len(pending) > 2 * THREADS:
                    bar.update(min(pending.popleft().result(), total - bar.n))
            for future in pending:
                future.result()


def _decimal_marks(
    source: Source, spelling: dict[str, str], labels: Labels, columns: list[str]
) -> Marks:
    present = [name for name in (*columns, *labels.named) if name in spelling]
    samples = {name: source.sample[spelling[name]] for name in present}
    marks = cells.decimal_marks(samples, labels.named, source.delimiter)
    return {name: marks.get(name, ".") for name in columns}


def _check_labels(source: Source, spelling: dict[str, str], labels: Labels) -> None:
    for name in filter(None, (labels.experiment, labels.arm, labels.unit, *labels.strata)):
        if name not in spelling:
            raise InputError(
                f"{source.name} has no column {name!r}. Add it, or leave the file out."
            )


def _conformed(batch: Batch, spelling: dict[str, str], names: list[str]) -> Batch:
    """The batch under the common names. A metric or attribute that its file lacks is missing."""
    table = {
        name: batch.table[spelling[name]] if name in spelling else pa.nulls(len(batch.table))
        for name in names
    }
    return batch._replace(table=pa.record_batch(table))


def _unspilled(paths: Iterable[Path]) -> Iterator[Rows]:
    for path in paths:
        with path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
