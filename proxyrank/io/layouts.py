"""How a sheet or a text file lays out its table: the encoding, header, delimiter and quotes."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import pyarrow as pa

from proxyrank.errors import InputError
from proxyrank.io.naming import to_label

DELIMITERS = [",", ";", "\t", "|"]
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
SAMPLE_LINES = 100
SAMPLE_BYTES = 2**20
MAX_COLUMNS = 10_000


class Layout(NamedTuple):
    """Where a text file's table begins, and how it is written."""

    encoding: str
    delimiter: str
    quoted: bool  # whether the file holds any quote
    escape: str | None  # Spark writes a quote within quotes as \"
    header_line: int  # counted from 1
    header: list[str]
    rows: list[list[str]]  # the first lines below the header
    has_rows: bool


class Columns(NamedTuple):
    """A table's columns. A name that is repeated is an error only if that column is read."""

    positions: dict[str, int]  # by tidied name; a column without one is called `column 3`
    repeated: set[str]

    @classmethod
    def of(cls, header: Sequence[object], where: str) -> "Columns":
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{where} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. Export "
                "only those that you need."
            )
        names = [to_label(str(name)) or f"column {i}" for i, name in enumerate(header, 1)]
        positions: dict[str, int] = {}
        for position, name in enumerate(names):
            positions.setdefault(name, position)
        return cls(positions, {name for name, count in Counter(names).items() if count > 1})

    def select(self, names: Sequence[str], where: str) -> dict[str, int]:
        """The positions of those of `names` that are here, in the table's order."""
        for name in self.repeated.intersection(names):
            raise InputError(f"{where} has more than one column {name!r}. Rename one.")
        wanted = set(names)
        return {name: position for name, position in self.positions.items() if name in wanted}


def header_position(rows: Sequence[Sequence[object]]) -> int:
    """The first row that is mostly filled. Those above it are titles, notes or empty."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    return next((i for i, count in enumerate(filled) if 2 * count > max(filled)), 0)


def sniff(path: Path) -> Layout:
    """The layout of a CSV file."""
    telling, quoted, escaped = _survey(path)
    found = chardet.detect(telling, max_bytes=len(telling) + 1, include_encodings=ENCODINGS)
    encoding = str(found["encoding"] or "utf-8").lower()
    encoding = "utf-8" if encoding in ("ascii", "utf-8-sig") else encoding
    with io.TextIOWrapper(pa.input_stream(path), encoding, "replace") as stream:
        text = stream.read(SAMPLE_BYTES).removeprefix("\ufeff")
    lines = list(islice(io.StringIO(text), SAMPLE_LINES))
    delimiter = _delimiter("".join(lines)[: SAMPLE_BYTES // 64])
    escape = _escape(escaped.decode(encoding, "replace"), delimiter)
    reader = csv.reader(lines, delimiter=delimiter, escapechar=escape, skipinitialspace=True)
    numbered: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # a huge cell ends the sample early
        numbered.extend((reader.line_num, row) for row in reader)
    line_numbers, rows = zip(*numbered or [(1, [])], strict=True)
    top = header_position(rows)
    header, body = rows[top], [row for row in rows[top + 1 :] if any(map(str.strip, row))]
    # Some programs end each row with a delimiter, but not the header; or the reverse.
    if body and all(row[len(header) :] == [""] for row in body):
        header = [*header, ""]
    elif body and all(header[len(row) :] == [""] for row in body):
        header = header[:-1]
    below = text[sum(map(len, lines[: line_numbers[top]])) :]
    has_rows = len(text) >= SAMPLE_BYTES - 1 or bool(below.replace(delimiter, "").strip())
    return Layout(encoding, delimiter, quoted, escape, line_numbers[top], header, body, has_rows)


def _survey(path: Path) -> tuple[bytes, bool, bytes]:
    """What the first lines may not show: bytes beyond ASCII, quotes, and rows that have \\"."""
    telling, quoted, escaped = b"", False, b""
    with io.BufferedReader(pa.input_stream(path)) as stream:
        while block := stream.read(SAMPLE_BYTES // 4) + stream.readline(SAMPLE_BYTES):
            if not telling or (not block.isascii() and telling.isascii()):
                telling = block
            if b'"' in block:
                quoted = True
                if not escaped and b"\\" in block and (found := block.find(b'\\"')) >= 0:
                    escaped = block[block.rfind(b"\n", 0, found) + 1 :]
    return telling, quoted, escaped


def _delimiter(sample: str) -> str:
    present = [mark for mark in DELIMITERS if mark in sample]
    if len(present) < 2:
        return (present or DELIMITERS)[0]
    import clevercsv  # slow to load, and most files do not need it

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else present[0]


def _escape(rows: str, delimiter: str) -> str | None:
    """A backslash, if the first row is well-formed only when that escapes its quotes."""
    for escape in (None, "\\"):
        with suppress(csv.Error):
            lines = io.StringIO(rows, newline="")
            next(csv.reader(lines, delimiter=delimiter, escapechar=escape, strict=True), None)
            return escape
    return None
