"""The files that commands write, checked before any long work."""

import json
from pathlib import Path
from typing import Any

import click


class OutputFile(click.Path):
    """A file with one of some endings. A saved `kind` of result never replaces another kind."""

    def __init__(self, *suffixes: str, kind: str | None = None) -> None:
        super().__init__(dir_okay=False, writable=True)
        self.suffixes, self.kind = suffixes, kind

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "FILE" + "|".join(self.suffixes)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if path.suffix.lower() not in self.suffixes:
            self.fail(f"give a name ending in {' or '.join(self.suffixes)}, not {value!r}.")
        if not path.parent.is_dir():
            self.fail(f"there is no folder {path.parent}. Create it, or give another path.")
        if self.kind and path.is_file() and (found := _saved_kind(path)) not in (None, self.kind):
            self.fail(f"{value} holds a saved {found}, which would be lost. Give another name.")
        return super().convert(value, param, ctx)


plot_option = click.option(
    "--plot", type=OutputFile(".png", ".svg", ".pdf"), help="Draw the result."
)


def _saved_kind(path: Path) -> str | None:
    """The kind that `storage.stamp` marked the file with, if proxyrank saved it."""
    import h5py

    try:
        if path.suffix.lower() == ".json":
            return dict(json.loads(path.read_bytes())).get("proxyrank_kind")
        with h5py.File(path) as file:
            kind = file.attrs.get("proxyrank_kind")
        return kind.decode() if isinstance(kind, bytes) else kind
    except (OSError, TypeError, ValueError):
        return None
