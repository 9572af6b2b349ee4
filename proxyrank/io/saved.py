"""Saved archives: one or several, under their own north star or another."""

from pathlib import Path
from typing import Any

from proxyrank.archive import Archive
from proxyrank.errors import InputError, listing
from proxyrank.io import files
from proxyrank.io.combining import combine
from proxyrank.io.naming import find_name


def archive_paths(source: Any) -> list[Path]:
    """The saved archives that a source means; none if it means tables."""
    paths = [] if files.in_memory(source) else files.find_files(source)
    return paths if all(path.suffix.lower() == ".nc" for path in paths) else []


def open_archives(
    paths: list[Path], north_star: str | None, need_north_star: bool, replace: bool
) -> Archive:
    """Saved archives as one. New experiments to predict keep the north star that they have."""
    wanted = north_star if need_north_star else None
    return combine({str(path): _reopen(path, wanted) for path in paths}, replace=replace)


def _reopen(path: Path, north_star: str | None) -> Archive:
    """Load an archive. Another north star needs its covariances with the other metrics."""
    archive = Archive.load(path)
    if north_star is None:
        return archive
    north_star = find_name(str(north_star), archive.metrics, "metric", str(path))
    if north_star == archive.north_star:
        return archive
    data = archive.data
    if archive.composites and data["weights"].sel(metric=north_star).any():
        users = data["composite"].values[data["weights"].sel(metric=north_star).values != 0]
        raise InputError(
            f"{path}: {north_star!r} is part of the composite {listing(users)}, so it cannot be "
            "the north star. Make the archive again without that composite."
        )
    if "covariance" in data:
        return rebuilt(archive, north_star=north_star, covariance=data["covariance"].values)
    if archive.level == "variances":
        return rebuilt(archive, north_star=north_star, variance=data["variance"].values)
    if len(archive.metrics) == 2:  # their one covariance serves both ways round
        cross = data["north_star_covariance"].values[:, ::-1]
        return rebuilt(
            archive, north_star=north_star, variance=data["variance"].values, covariance=cross
        )
    raise InputError(
        f"{path} knows sampling covariances only with its north star {archive.north_star!r}, so "
        f"{north_star!r} cannot take its place. Make the archive again from a table of covariances "
        f"with {north_star!r}, or from unit-level rows with `summarize`."
    )


def rebuilt(archive: Archive, **changes: Any) -> Archive:
    """The archive checked anew, with some arguments of `from_arrays` changed and all else kept."""
    arguments = {
        "effect": archive.data["effect"].values,
        "metrics": archive.data["metric"].values.tolist(),
        "north_star": archive.north_star,
        "experiments": archive.experiments,
        "exclusions": archive.ledger,
        "settings": archive.settings,
    }
    data = Archive.from_arrays(**arguments | changes).data.drop_vars("parent")
    rest = archive.data.drop_vars([*data.data_vars, "covariance"], errors="ignore")
    return Archive(data.merge(rest, compat="override", join="exact"))
