"""Find the files that a source means, and name them in any error."""

import csv
import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from proxyrank.errors import InputError
from proxyrank.storage import StrPath

PARQUET = (".parquet", ".pq", ".parq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
HIDDEN = (".", "_", "~$")  # markers such as _SUCCESS, checksums, unfinished parts and lock files
# Tables that keep superseded files beside the current ones, and the log that shows each.
VERSIONED_TABLES = {
    "Delta Lake": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/*.metadata.json*",
}


def find_files(source: StrPath | Sequence[StrPath]) -> list[Path]:
    """The files meant by a path, a pattern such as `tests/*.csv`, a folder, or a list of these."""
    parts = source if isinstance(source, list | tuple) else [source]
    paths = [Path(str(part)).expanduser() for part in parts]
    # A shell has already expanded an unquoted pattern, markers and all.
    paths = [path for path in paths if not _is_marker(path)] or paths
    files = list({file.resolve(): file for path in paths for file in _expand(path)}.values())
    if not files:
        raise InputError("no file was given. Give a path, a pattern or a folder.")
    if files != paths[:1]:
        _refuse_versioned_tables(files)
    return files


def describe(source: object) -> str:
    """A source's name in messages."""
    if isinstance(source, list | tuple):
        return ", ".join(map(str, source[:3])) + (", …" if len(source) > 3 else "")
    return "the DataFrame" if in_memory(source) else str(source)


def in_memory(source: object) -> bool:
    """Whether a source is a pandas, Arrow or like table, and no path."""
    return hasattr(source, "__arrow_c_stream__")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one that names it."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8' or xlsx."
        ) from error
    except (OSError, ValueError, csv.Error) as error:
        cause = str(error).strip().rstrip(".")[:300]
        raise InputError(f"cannot read {path}: {cause}. Mend it, or export it again.") from error


def _is_marker(path: Path) -> bool:
    return path.name.startswith(HIDDEN) and path.suffix in ("", ".crc") and path.is_file()


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        root, found = path, list(path.rglob("*"))
    elif path.exists():
        raise InputError(
            f"{path} is a pipe or a device, and is read more than once. Save it first."
        )
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found += [file for match in found if match.is_dir() for file in match.rglob("*")]
    files = [
        file
        for file in found
        if file.is_file()
        and not any(p.startswith(HIDDEN) and "=" not in p for p in file.relative_to(root).parts)
    ]
    if not files:
        raise InputError(f"there is no file at {path}. Check the path.")
    return sorted(files, key=_in_counting_order)


def _in_counting_order(path: Path) -> str:
    """A key that puts week-9 before week-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _refuse_versioned_tables(files: list[Path]) -> None:
    stored = [file for file in files if file.suffix.lower() in (*PARQUET, ".orc", ".avro")]
    for folder in sorted({folder for file in stored for folder in file.resolve().parents}):
        for kind, log in VERSIONED_TABLES.items():
            if any(folder.glob(log)):
                raise InputError(
                    f"{folder} is a table in the {kind} format, whose files include rows that were "
                    f"since replaced or deleted. Read it with Spark or a {kind} library and pass "
                    "that table in Python, or export its current rows as plain Parquet."
                )
