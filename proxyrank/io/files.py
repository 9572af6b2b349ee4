"""Find files and columns by name, and see how a text file lays out its table."""

import csv
import glob
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from proxyrank.errors import InputError, listing
from proxyrank.io.cells import TRUTH_VALUES, decimal_mark, to_label
from proxyrank.storage import StrPath

PARQUET = (".parquet", ".pq", ".parq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES = 60


class Layout(NamedTuple):
    """Where a text file's table begins, and how it is punctuated."""

    delimiter: str
    header_line: int  # counted from 1
    header: list[str]
    decimal: str | None  # None when the first lines do not tell
    rows: list[list[str]]  # those first lines, below the header


def find_files(source: StrPath | Sequence[StrPath]) -> list[Path]:
    """The files meant by a path, a pattern such as `tests/*.csv`, a folder, or a list of these."""
    if isinstance(source, list | tuple):
        files = [file for part in source for file in find_files(part)]
    elif (path := Path(str(source)).expanduser()).is_dir():
        # Engines leave markers, checksums and unfinished parts under names like _SUCCESS.
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file() and all(p[0] not in "._" for p in file.relative_to(path).parts)
        ]
    elif path.is_file():
        files = [path]
    elif path.exists():
        raise InputError(
            f"{path} is a pipe or a device, and is read more than once. Save it first."
        )
    else:
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = find_files(matches) if matches else []
    if not files:
        raise InputError(f"there is no file at {source}. Check the path.")
    return list({file.resolve(): file for file in files}.values())


def plain_name(name: object) -> str:
    """A name without the differences that people overlook: case, spaces and hyphens."""
    return re.sub(r"[\s_]+|(?<=\w)-", "", to_label(str(name)).casefold())


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` means, or None if there is not exactly one."""
    close = [other for other in known if plain_name(other) == plain_name(name)]
    return name if name in close else close[0] if len(close) == 1 else None


def match_label(label: object, known: Sequence[str]) -> str | None:
    """As `match_name`, for an arm given as any value: 0 also means '0.0' and 'false'."""
    if found := match_name(str(label), known):
        return found
    numbers = pd.to_numeric(
        [TRUTH_VALUES.get(n.lower(), n) for n in (str(label), *known)], "coerce"
    )
    equal = [name for name, number in zip(known, numbers[1:], strict=True) if number == numbers[0]]
    return equal[0] if len(equal) == 1 else None


def find_name(name: str, known: Sequence[str], kind: str, where: str) -> str:
    """As `match_name`, but a name that is not there is an error."""
    if (found := match_name(name, known)) is None:
        raise InputError(f"{where} has no {kind} {name!r}. Choose one of {listing(known, 50)}.")
    return found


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


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one that names it."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or xlsx.") from error
    except (OSError, ValueError, csv.Error) as error:
        cause = str(error).strip().rstrip(".")
        raise InputError(f"cannot read {path}: {cause}. Mend it, or export it again.") from error


def _delimiter(sample: str) -> str:
    present = [mark for mark in DELIMITERS if mark in sample]
    if len(present) < 2:
        return (present or DELIMITERS)[0]
    import clevercsv  # slow to load, and most files do not need it

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter in present else present[0]
