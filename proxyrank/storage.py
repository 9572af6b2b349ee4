"""Stored files: written atomically, and stamped with their kind and format version."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import xarray as xr

from proxyrank.errors import InputError

FORMAT_VERSIONS = {"archive": 2, "posterior": 1, "study": 1, "proxy": 2, "design": 1}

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
    with atomic(path) as scratch:
        stamped.to_netcdf(scratch, engine="h5netcdf")


def load_netcdf(path: StrPath, kind: str) -> xr.DataTree:
    """Read into memory what `save_netcdf` wrote. A dataset is the tree's root."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}. Check the path.")
    try:
        with xr.open_datatree(Path(path), engine="h5netcdf") as tree:
            tree.load()
    except OSError as error:
        raise InputError(f"{path} is not a whole netCDF file. Save the {kind} again.") from error
    check_stamp(tree.attrs, kind, path)
    return tree


def load_json(path: StrPath, kind: str) -> dict[str, Any]:
    """Read a stamped JSON object."""
    try:
        saved = dict(json.loads(Path(path).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot read {path} as a {kind} ({error}). Pass a saved {kind}."
        ) from error
    check_stamp(saved, kind, path)
    return saved
