"""Run tasks on a Spark DataFrame with `mapInArrow`. Only their results reach the driver."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, functions, types

from proxyrank.errors import InputError
from proxyrank.io.layouts import Columns
from proxyrank.io.sources.batches import SAMPLE_ROWS, Batch, batch_rows, whole
from proxyrank.io.units.plan import Header, Labels
from proxyrank.io.units.rows import Origin, parse
from proxyrank.io.units.tasks import Task

MERGERS = 8  # executors merge the partitions' results down to this many


class SparkEngine:
    def __init__(self, frame: DataFrame) -> None:
        where = "the Spark DataFrame"
        self.columns = Columns.of(frame.columns, where)
        names = {position: name for name, position in self.columns.positions.items()}
        self.frame = frame.toDF(*(names.get(i, f"repeated {i}") for i in range(len(frame.columns))))
        kinds = (types.NumericType, types.BooleanType)
        numeric = [name for i, name in names.items() if isinstance(frame.schema[i].dataType, kinds)]
        self.header = Header(where, list(names.values()), numeric, frozenset(self.columns.repeated))

    def first_rows(self, columns: list[str]) -> dict[str, pa.Array]:
        """The first cells of some columns."""
        rows = whole(self.frame.select(list(map(_column, columns))).limit(SAMPLE_ROWS).toArrow())
        return dict(zip(columns, rows.columns, strict=True))

    def run(self, labels: Labels, task: Task, columns: list[str]) -> Any:
        """The task's result over all the rows."""
        self.columns.select([*labels.columns, *columns], self.header.where)
        return _run(self.frame, labels, task, columns)

    def run_by_unit(self, labels: Labels, task: Task, columns: list[str]) -> Any:
        """As `run`, but a unit's rows all reach one copy of the task."""
        self.columns.select([*labels.columns, *columns], self.header.where)
        spelled = [functions.trim(_column(n)) for n in (labels.experiment, labels.unit) if n]
        keys = [functions.regexp_replace(key, r"\.0+$", "") for key in spelled]  # 7.0 is the id 7
        return _run(self.frame.repartition(*keys), labels, task, columns)


def _run(frame: DataFrame, labels: Labels, task: Task, columns: list[str]) -> Any:
    names = list(dict.fromkeys([*labels.columns, *labels.possible_ids, *columns]))
    reduce = partial(_reduce, labels, task, columns, names)
    missing = functions.lit(None).cast("double")
    selected = [_column(name) if name in frame.columns else missing for name in names]
    results = (
        frame.select([column.alias(f"c{i}") for i, column in enumerate(selected)])
        .mapInArrow(partial(_pickled, reduce), "result binary")
        .repartition(MERGERS)
        .mapInArrow(partial(_pickled, partial(_merge, task)), "result binary")
        .collect()
    )
    return _merged(task, [row.result for row in results])


def _reduce(
    labels: Labels, task: Task, columns: list[str], names: list[str], batches: Iterable[Any]
) -> Any:
    context = TaskContext.get()
    task, part, start = deepcopy(task), context.partitionId() if context else 0, 0
    origin = Origin(part, f"Spark partition {part} row", dict.fromkeys(columns, "."))
    for table in _enlarged(batches, batch_rows(len(columns))):
        batch = Batch(table.rename_columns(names), start, range(start, start + len(table)))
        task.add(parse(batch, origin, labels))
        start += len(table)
    return task.finish()


def _enlarged(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Spark's batches are too small to spread the cost of each group."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= size:
            yield whole(pa.Table.from_batches(held))
            held = []
    if held:
        yield whole(pa.Table.from_batches(held))


def _merge(task: Task, batches: Iterable[pa.RecordBatch]) -> Any:
    return _merged(task, (cell.as_py() for batch in batches for cell in batch["result"]))


def _merged(task: Task, pickles: Iterable[bytes]) -> Any:
    merged = deepcopy(task).finish()
    for result in map(pickle.loads, pickles):
        if isinstance(result, InputError):
            raise result
        merged = task.merge([merged, result])
    return merged


def _pickled(work: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    """A partition's result. Bad input travels as one too, or Spark would retry and bury it."""
    try:
        result = work(batches)
    except InputError as error:
        result = error
    yield pa.record_batch({"result": [pickle.dumps(result)]})


def _column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")
