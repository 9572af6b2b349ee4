"""Figures as files."""

from pathlib import Path

from matplotlib.figure import Figure

from proxyrank import storage
from proxyrank.errors import InputError
from proxyrank.report.plots.style import styled

FORMATS = (".png", ".svg", ".pdf")


@styled
def save(picture: Figure, path: storage.StrPath) -> None:
    """Write a figure in the format that the path's ending names."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"cannot draw to {path}. End the name with one of {', '.join(FORMATS)}.")
    with storage.atomic(path) as scratch:
        picture.savefig(scratch)
