"""Stored files: written atomically, and stamped with their kind and format version."""

import io
import json
import os
import subprocess
import sys
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from proxyrank.errors import InputError, without_escapes

FORMAT_VERSIONS = {"archive": 2, "posterior": 2, "study": 1, "proxy": 2, "design": 1}

# A netCDF file ends with this mark and the CRC-32 of the rest, which other readers pass over.
CHECKSUM_MARK = b"proxyrank crc32 "
HDF5_MARK = b"\x89HDF"
TRIAL_SECONDS = 10  # and one more for each 10 MB
_READ_EVERYTHING = """
import sys, h5py
file = h5py.File(sys.argv[1], locking=False)
dict(file.attrs)
file.visititems(lambda _, part: (dict(part.attrs), hasattr(part, "dtype") and part[()]) and None)
"""

StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is written whole."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}. Create it.")
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        if error.filename not in (None, str(scratch)) or error.errno is None:
            raise
        remedy = "Any earlier file is unchanged. Free some space, or give another path"
        raise OSError(error.errno, f"{error.strerror}. {remedy}", str(target)) from error
    finally:
        scratch.unlink(missing_ok=True)


def stamp(kind: str) -> dict[str, Any]:
    """The entries that mark a stored file."""
    return {"proxyrank_kind": kind, "format_version": FORMAT_VERSIONS[kind]}


def check_stamp(entries: Mapping[Any, Any], kind: str, path: StrPath) -> None:
    """Refuse a file of another kind, or from a later release."""
    found = entries.get("proxyrank_kind")
    if found != kind:
        holds = f"holds a saved {found}" if found else "was not saved by proxyrank"
        raise InputError(f"{path} {holds}. Pass a saved {kind}.")
    if not isinstance(entries.get("format_version"), Integral):
        raise InputError(f"{path} is not a whole {kind}: it has no format version. Save it again.")
    if entries["format_version"] > FORMAT_VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {entries['format_version']}, and this release reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade proxyrank."
        )


def save_netcdf(data: xr.Dataset | xr.DataTree, path: StrPath, kind: str) -> None:
    """Write a dataset or a tree of them."""
    stamped = data.copy()
    stamped.attrs = {**data.attrs, **stamp(kind)}
    # HDF5 crashes the process when a write fails, so it writes to memory and never to the disk.
    content = io.BytesIO()
    stamped.to_netcdf(content, engine="h5netcdf")
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(content.getbuffer())
        file.write(_checksum(content.getbuffer()))
        file.flush()
        os.fsync(file.fileno())  # some file systems report a full disk only now


def load_netcdf(path: StrPath, kind: str) -> xr.DataTree:
    """Read into memory what `save_netcdf` wrote. A dataset is the tree's root."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}. Check the path.")
    content, length = Path(path).read_bytes(), len(_checksum(b""))
    ending = content[-length:]
    if ending.startswith(CHECKSUM_MARK):
        sound = ending == _checksum(memoryview(content)[:-length])
    else:
        sound = content.startswith(HDF5_MARK) and _hdf5_survives(path, len(content))
    if not sound:
        raise damaged(path, kind)
    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
            tree.load()
    except MemoryError:
        raise
    except Exception as error:  # damage shows as almost any type of error, from three libraries
        raise damaged(path, kind) from error
    check_stamp(tree.attrs, kind, path)
    return tree.map_over_datasets(_with_plain_text)


def damaged(path: StrPath, kind: str) -> InputError:
    """The error for a stored file that cannot be what was saved."""
    return InputError(
        f"{path} is damaged, or is not a whole netCDF file. Restore a copy, or save the {kind} "
        "again."
    )


def plain_text(value: Any) -> Any:
    """A value that JSON can hold, with no terminal escapes in any of its text."""
    if isinstance(value, Mapping):
        return {plain_text(name): plain_text(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain_text(part) for part in value]
    return without_escapes(value) if isinstance(value, str) else value


def load_json(path: StrPath, kind: str) -> dict[str, Any]:
    """Read a stamped JSON object."""
    try:
        saved = dict(json.loads(Path(path).read_bytes()))
    except (OSError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot read {path} as a {kind} ({error}). Pass a saved {kind}."
        ) from error
    check_stamp(saved, kind, path)
    return plain_text(saved)


def _checksum(content: bytes | memoryview) -> bytes:
    return CHECKSUM_MARK + b"%08x" % zlib.crc32(content)


def _hdf5_survives(path: StrPath, size: int) -> bool:
    """Try a file that has no checksum in another process: damage can hang or crash HDF5."""
    command = [sys.executable, "-P", "-c", _READ_EVERYTHING, os.fspath(path)]
    try:
        trial = subprocess.run(command, capture_output=True, timeout=TRIAL_SECONDS + size / 1e7)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0


def _with_plain_text(data: xr.Dataset) -> xr.Dataset:
    changed = {}
    for name, variable in data.variables.items():
        if variable.dtype.kind in "UO":
            stored = variable.values.ravel().tolist()
            if (plain := plain_text(stored)) != stored:
                changed[name] = (variable.dims, np.reshape(plain, variable.shape))
    return data.assign(changed).assign_attrs(plain_text(data.attrs))
