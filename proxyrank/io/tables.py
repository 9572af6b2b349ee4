"""Small tables as people save them, read as text so that no label is taken for a number."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from proxyrank.archive import Array
from proxyrank.errors import InputError, listing
from proxyrank.io import cells, files, layouts, naming
from proxyrank.storage import StrPath

MAX_BYTES = 256 * 2**20
MAX_ROWS = 10_000_000


def read_table(source: StrPath | pd.DataFrame, names: Iterable[str] = ()) -> pd.DataFrame:
    """Read a CSV, xlsx or Parquet file, or a DataFrame, as trimmed text cells, "" where empty.

    The index holds line numbers, for `place`; `numbers` and `times` read a column's values.
    Titles above the header and empty rows are passed over. A header that differs from one of
    `names` only in case or spacing takes that name.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, "the DataFrame")
    elif not (path := Path(source)).exists() or path.is_dir():
        raise InputError(f"there is no file {path}. Check the path.")
    else:
        with files.reading(path):
            _check_size(path, path.stat().st_size, MAX_BYTES, "bytes")
            table = _from_file(path)
    filled = (table != "").to_numpy()
    header = [name or f"column {place}" for place, name in enumerate(table.columns, 1)]
    kept = (table.columns != "") | filled.any(axis=0)
    table = table.set_axis(header, axis=1).loc[filled.any(axis=1), kept]
    if table.empty:
        raise InputError(f"{table.attrs['source']} has no rows below its header. Add some.")
    return table.rename(columns={naming.match_name(name, table.columns): name for name in names})


def place(table: pd.DataFrame, line: int) -> str:
    """Where a row of `read_table`'s result came from, such as `effects.csv line 14`."""
    return f"{table.attrs['source']} {table.index.name} {line}"


def numbers(table: pd.DataFrame, column: str) -> Array:
    """A column of `read_table`'s result as floats, with NaN for missing cells."""
    text = pa.table({column: table[column]})[column].combine_chunks()
    text = pc.if_else(pc.equal(text, ""), None, text)
    with _located(table, column):
        return cells.to_numbers(text, table.attrs["decimal"])


def times(table: pd.DataFrame, column: str) -> Array:
    """A column of `read_table`'s result as dates, or as numbers if that is what it holds."""
    with _located(table, column):
        return cells.to_times(table[column]).to_numpy()


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """A DataFrame's columns and named index levels. A column of mixed types becomes text."""
    if levels := [name for name in frame.index.names if name and name not in frame]:
        frame = frame.reset_index(levels)
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=[str(name).strip() for name in frame.columns])


@contextmanager
def _located(table: pd.DataFrame, column: str) -> Iterator[None]:
    try:
        yield
    except cells.CellError as error:
        where = place(table, table.index[error.position])
        raise InputError(f"{where}, column {column!r}: {error}") from None


def _check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit:,} {unit}, the limit for a table that is read whole. "
            "Unit-level rows of any size go to `summarize`, as CSV or Parquet."
        )


def _from_file(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in files.PARQUET:
        _check_size(path, pq.read_metadata(path).num_rows, MAX_ROWS, "rows")
        return _from_frame(pd.read_parquet(path, dtype_backend="pyarrow"), str(path))
    return _from_spreadsheet(path) if path.suffix.lower() in files.SPREADSHEETS else _from_csv(path)


def _from_frame(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    typed = to_arrow(frame)
    layouts.check_header(typed.column_names, source)
    text = {
        name: cells.to_text(column.combine_chunks()).to_pandas()
        for name, column in zip(typed.column_names, typed.columns, strict=True)
        if not pa.types.is_nested(column.type)
    }
    return _tidy(pd.DataFrame(text).rename_axis("row"), list(text), source=source, decimal=".")


def _from_spreadsheet(path: Path) -> pd.DataFrame:
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(error) from error
    # Sheets of notes may stand beside the table.
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 2}
    if len(tables) > 1:
        raise InputError(f"{path} has tables on sheets {listing(tables)}. Save one on its own.")
    sheet = next(iter((tables or sheets).values()))
    sample = sheet.head(layouts.SAMPLE_LINES).to_numpy().tolist() or [[]]
    top = layouts.header_position(sample)
    header = [name.strip() for name in sample[top]]
    layouts.check_header(header, str(path))
    sheet.index = pd.RangeIndex(1, len(sheet) + 1, name="row")
    decimal = layouts.file_decimal_mark(sample[top + 1 :])
    return _tidy(sheet.iloc[top + 1 :], header, source=str(path), decimal=decimal)


def _from_csv(path: Path) -> pd.DataFrame:
    layout = layouts.sniff(path)
    with pa.input_stream(path) as stream:
        content = stream.read(MAX_BYTES + 1)
    _check_size(path, len(content), MAX_BYTES, "bytes")
    width = len(layout.header)
    body = pd.read_csv(
        io.BytesIO(content),
        sep=layout.delimiter,
        names=range(width + 1),  # the spare column shows cells that overflow the header
        skiprows=layout.header_line - 1,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    spans = np.ones(len(body), int)
    if b'"' in content:  # a quoted cell may run over several lines
        spans += sum(column.str.count("\n").to_numpy() for _, column in body.items())
    body.index = pd.Index(layout.header_line + spans.cumsum() - spans, name="line")
    table = _tidy(body.iloc[1:], [*layout.header, ""], source=str(path), decimal=layout.decimal)
    for line in table.index[table.iloc[:, width] != ""][:1]:
        raise InputError(
            f"{place(table, line)} has more cells than the header's {width}. Put quotes around "
            f"any cell that holds {layout.delimiter!r}."
        )
    return table


def _tidy(body: pd.DataFrame, header: list[str], **attrs: Any) -> pd.DataFrame:
    trimmed = [column.fillna("").str.strip() for _, column in body.items()]
    table = pd.concat(trimmed, axis=1).set_axis(header, axis=1)
    table.attrs = attrs
    return table
