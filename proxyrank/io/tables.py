"""Small tables, read whole and as text, so that no label is taken for a number."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io import cells, files, naming
from proxyrank.io.sources import open_sources
from proxyrank.io.sources.batches import Source
from proxyrank.io.sources.parquet import Parquet

MAX_BYTES = 256 * 2**20
MAX_ROWS = 10_000_000


def open_tables(source: Any) -> list[Source]:
    """The sources of a table that is to be read whole. One past the limit is refused unread."""
    if not files.in_memory(source):
        size = sum(path.stat().st_size for path in files.find_files(source))
        _check_size(files.describe(source), size, MAX_BYTES, "bytes")
    return open_sources(source)


def read_table(source: Any, names: Iterable[str] | None = None) -> pd.DataFrame:
    """Read one CSV, xlsx or Parquet file, or a table in memory. See `read_columns`.

    Only the columns that `names` mean are read, if it is given, and they take those names.
    """
    if not files.in_memory(source) and not Path(source).is_file():
        raise InputError(f"there is no file {source}. Check the path.")
    (opened,) = open_tables(source)
    header = opened.sample.schema.names
    found = {name: naming.match_name(name, header) for name in names or header}
    return read_columns(opened, {name: column for name, column in found.items() if column})


def read_columns(source: Source, columns: dict[str, str]) -> pd.DataFrame:
    """Some columns, `{name: column}`, as trimmed text that is "" where a cell is empty.

    The index holds line numbers, for `place`; `numbers` reads a column's values. Empty rows are
    passed over. `attrs` has the `source` and its whole `header`.
    """
    if isinstance(source, Parquet):
        _check_size(source.name, source.rows, MAX_ROWS, "rows")
    parts, lines, size = [], [], 0
    for piece in source.pieces(list(dict.fromkeys(columns.values())), {}):
        for batch in piece.batches:
            text = {name: cells.to_text(batch.table[column]) for name, column in columns.items()}
            text = {name: pc.utf8_trim_whitespace(c).fill_null("") for name, c in text.items()}
            parts.append(pa.table(text))
            lines.append(np.asarray(batch.lines))
            size += batch.table.nbytes
            _check_size(source.name, sum(map(len, lines)), MAX_ROWS, "rows")
            _check_size(source.name, size, 4 * MAX_BYTES, "bytes when unpacked")
    table = pa.concat_tables(parts).to_pandas()
    table = table.reindex(range(sum(map(len, lines))))  # even with no columns
    table.index = pd.Index(np.concatenate(lines), name=source.row_word)
    table = table[(table != "").any(axis=1)]
    table.attrs = {
        "source": source.name,
        "header": tuple(source.sample.schema.names),
        "delimiter": source.delimiter,
        "typed": tuple(n for n, c in columns.items() if not cells.is_text(source.sample[c])),
    }
    return table


def place(table: pd.DataFrame, line: int) -> str:
    """Where a row of a table came from, such as `effects.csv line 14`."""
    return f"{table.attrs['source']} {table.index.name} {line}"


def labels(column: pd.Series, tidy: Callable[[str], str] = naming.to_label) -> pd.Series:
    """A column of names, each tidied."""
    codes, spellings = pd.factorize(column)
    return pd.Series(spellings.map(tidy).take(codes), column.index, dtype=str)


def numbers(
    table: pd.DataFrame, columns: Iterable[str], counts: Iterable[str] = ()
) -> dict[str, Array]:
    """Some columns as floats, with NaN for missing cells. They share one decimal mark.

    In a column of `counts`, which are whole, the mark in 1,012 can only separate thousands.
    """
    text = {name: pa.table({name: table[name]})[name].combine_chunks() for name in columns}
    written = {name: c[:1000] for name, c in text.items() if name not in table.attrs["typed"]}
    marks = cells.decimal_marks(written, written, table.attrs["delimiter"])
    for name in counts:
        if marks.get(name, ".") is None:
            separators = table[name].str.extract(r"\d([.,])(?!000)\d{3}$")[0].dropna()
            marks[name] = cells.THOUSANDS[separators.iloc[0]] if len(separators) else None
    values = {}
    for name, column in text.items():
        try:
            filled = pc.if_else(pc.equal(column, ""), None, column)
            values[name] = cells.to_numbers(filled, marks.get(name, "."))
        except cells.CellError as error:
            where = place(table, table.index[error.position])
            raise InputError(f"{where}, column {name!r}: {error}") from None
    return values


def _check_size(where: str, size: float, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"{where} holds more than {limit:,} {unit}, the limit for a table that is read whole. "
            "Unit-level rows of any size go to `summarize`, as CSV or Parquet."
        )
