"""A study on disk, finished or not."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from proxyrank import storage
from proxyrank.errors import InputError

SAVE_EVERY = 10  # seconds


def load_study(path: storage.StrPath) -> xr.Dataset:
    """Read a finished study from the `path` that it was run with."""
    study = _load(path)
    if not study["done"].all():
        raise InputError(
            f"{path} holds a study that is {study['done'].mean().item():.0%} done. Run it again "
            "with this path to finish it."
        )
    return study.drop_vars("done")


@contextmanager
def resumed(
    blank: xr.Dataset, path: storage.StrPath | None
) -> Iterator[tuple[xr.Dataset, Callable[[], None]]]:
    """The study as far as it has come, and a function that saves it now and then.

    It is also saved on the way out, even after an error or an interruption.
    """
    if path is None:
        yield blank, lambda: None
        return
    study = _load(path) if Path(path).exists() else blank
    if study.attrs["design"] != blank.attrs["design"]:
        raise InputError(
            f"{path} holds a study of other worlds, estimators or settings. Choose another path, "
            "or delete that file."
        )
    due = 0.0

    def save_if_due() -> None:
        nonlocal due
        if time.monotonic() >= due:
            storage.save_netcdf(study, path, "study")
            due = time.monotonic() + SAVE_EVERY

    save_if_due()  # a path that cannot be written fails before the work, not after it
    try:
        yield study, save_if_due
    finally:
        storage.save_netcdf(study, path, "study")


def _load(path: storage.StrPath) -> xr.Dataset:
    study = storage.load_netcdf(path, "study").to_dataset().drop_encoding()
    return study.drop_attrs().assign_attrs({k: study.attrs[k] for k in ("settings", "design")})
