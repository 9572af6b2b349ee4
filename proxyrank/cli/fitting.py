"""What `rank`, `demo` and `report` share: the sampler's options, and printing a ranking."""

import textwrap
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.printing import note, print_frame

if TYPE_CHECKING:
    import xarray as xr

    from proxyrank.archive import Archive

_OPTIONS = (
    click.option(
        "--model",
        default="auto",
        show_default=True,
        help="bivariate, pooled, joint, or auto for the richest that the archive supports.",
    ),
    click.option(
        "--top",
        type=click.IntRange(1),
        default=5,
        show_default=True,
        help="The shortlist's length.",
    ),
    click.option(
        "--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes every draw."
    ),
    click.option("--draws", type=int, help="Draws per chain. Raise it if the chains disagree."),
    click.option("--target-accept", type=float, help="Raise it towards 1 if transitions diverge."),
)


def fit_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for decorate in reversed(_OPTIONS):
        command = decorate(command)
    return command


def output_file(suffix: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    """A callback that refuses, before any long work, a path that could not be written."""

    def check(ctx: click.Context, option: click.Parameter, given: str | None) -> str | None:
        path = Path(given or "")
        if given is not None and (
            path.suffix != suffix or path.is_dir() or not path.parent.is_dir()
        ):
            raise click.BadParameter(f"give a name ending in {suffix}, in a folder that exists")
        return given

    return check


def fit(archive: "Archive", **options: Any) -> "xr.DataTree":
    """`models.fit`, keeping compiled code for the next run. The caller prints failed checks."""
    from proxyrank import models

    models.keep_compiled_models()
    warnings.simplefilter("ignore", models.ConvergenceWarning)
    return models.fit(archive, **{name: v for name, v in options.items() if v is not None})


def print_ranking(ranking: "xr.Dataset", beside: "xr.DataArray | None", most: int | None) -> None:
    """The first `most` rows of the table, then what they come to."""
    from proxyrank.report import tables, wording

    table = tables.readable_table(ranking, beside)
    shown = table.iloc[:most]
    print_frame(shown, "table")
    if len(shown) < len(table):
        click.echo(f"... and {len(table) - len(shown)} more candidates.\n")
    print_paragraph([wording.headline(ranking), *wording.confidence(ranking)])
    print_paragraph(wording.error_slope(ranking))


def print_paragraph(sentences: Iterable[str]) -> None:
    if text := " ".join(sentences):
        click.echo(textwrap.fill(text, 96, break_on_hyphens=False))


def note_caveats(ranking: "xr.Dataset") -> None:
    from proxyrank.report import wording

    for sentence in wording.caveats(ranking):
        note(f"Note: {sentence}")
    for problem in ranking.attrs.get("problems", []):
        note(f"Warning: {problem}")
