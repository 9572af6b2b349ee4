"""How a sheet or a text file lays out its table: the header, delimiter and decimal mark."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from proxyrank.errors import InputError, listing
from proxyrank.io.cells import decimal_mark
from proxyrank.io.files import reading

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES = 60


class Layout(NamedTuple):
    """Where a text file's table begins, and how it is punctuated."""

    delimiter: str
    header_line: int  # counted from 1
    header: list[str]
    decimal: str | None  # None when the first lines do not tell
    rows: list[list[str]]  # those first lines, below the header


def header_position(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is mostly filled. Those above it are titles, notes or empty."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return next((i for i, count in enumerate(filled) if 2 * count > max(filled)), 0)


def check_header(header: Sequence[str], where: str) -> None:
    named = [name for name in header if name]
    if not named:
        raise InputError(f"{where} is empty. It needs a header and rows.")
    if repeated := sorted({name for name in named if named.count(name) > 1}):
        raise InputError(f"{where} has more than one column {listing(repeated)}. Rename one.")


def file_decimal_mark(rows: Iterable[Sequence[str]], delimiter: str = ",") -> str | None:
    """The decimal mark that some rows show. Semicolons warn that 1.234 may be a whole number."""
    cells = [cell for row in rows for cell in row]
    doubtful = delimiter == ";" or any(re.fullmatch(r"[\d,]+,\d+", cell) for cell in cells)
    return decimal_mark(pa.array(cells, pa.string())) or (None if doubtful else ".")


def sniff(path: Path) -> Layout:
    """The layout of a CSV file, from its first lines."""
    with reading(path), io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as stream:
        lines = list(islice(io.StringIO(stream.read(2**18)), SAMPLE_LINES))
        delimiter = _delimiter("".join(lines))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        numbered = [(reader.line_num, row) for row in reader] or [(1, [])]
    rows = [row for _, row in numbered]
    top = header_position(rows)
    header = [name.strip() for name in rows[top]]
    check_header(header, str(path))
    body = rows[top + 1 :]
    return Layout(delimiter, numbered[top][0], header, file_decimal_mark(body, delimiter), body)


def _delimiter(sample: str) -> str:
    present = [mark for mark in DELIMITERS if mark in sample]
    if len(present) < 2:
        return (present or DELIMITERS)[0]
    import clevercsv  # slow to load, and most files do not need it

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else present[0]
