"""Find the files that a source means, and name them in any error."""

import csv
import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from proxyrank.errors import InputError
from proxyrank.storage import StrPath

PARQUET = (".parquet", ".pq", ".parq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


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
