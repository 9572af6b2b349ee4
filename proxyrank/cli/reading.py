"""The ARCHIVE argument, and the options that say how to read it."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.printing import note

if TYPE_CHECKING:
    from proxyrank.archive import Archive

REASONS_SHOWN = 5


def assignments(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict:
    """Parse an option that is repeated as NAME=VALUE."""
    pairs = [text.partition("=") for text in given]
    values = {name.strip(): value.strip() for name, equals, value in pairs if equals}
    if len(values) < len(given):
        raise click.BadParameter(f"write each one as {option.metavar}, and name none twice")
    return values


def names(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    """Parse an option that is repeated, or lists names with commas between them."""
    import csv

    return [name.strip() for row in csv.reader(given) for name in row if name.strip()]


lower_is_better_option = click.option(
    "--lower-is-better",
    multiple=True,
    callback=names,
    metavar="A,B",
    help="Metrics whose effects change sign, so that higher is better in all.",
)
relative_option = click.option(
    "--relative", is_flag=True, help="Turn arms' means into relative lifts, not differences."
)

_READING = {
    "north_star": click.option(
        "--north-star", metavar="METRIC", help="The metric that the others should track."
    ),
    "columns": click.option(
        "--column",
        "columns",
        multiple=True,
        callback=assignments,
        metavar="ROLE=NAME",
        help="The table's name for a column, as in effect=abs_delta. Repeat for each.",
    ),
    "where": click.option(
        "--where",
        multiple=True,
        callback=assignments,
        metavar="COLUMN=VALUE",
        help="Read only the rows with this value.",
    ),
    "snapshot": click.option(
        "--snapshot", metavar="WHICH", help="Among repeated readings: first, last or a value."
    ),
    "control": click.option(
        "--control", metavar="ARM", help="The control's label, if each arm has its own rows."
    ),
    "relative": relative_option,
    "confidence": click.option(
        "--confidence", default=0.95, show_default=True, help="The level of the table's intervals."
    ),
    "lower_is_better": lower_is_better_option,
}
_borrow_option = click.option(
    "--borrow-correlation",
    metavar="FILE|NUMBER",
    help="For a table without covariances: a matrix of the metrics' correlations across units, "
    "or one sampling-error correlation with the north star.",
)


def archive_options(
    command: Callable[..., Any], required: bool = True, **fixed: Any
) -> Callable[..., Any]:
    """Give a command the ARCHIVE argument and its options, and call it with a loaded `archive`."""

    @wraps(command)
    def with_archive(archive: str | None, borrow_correlation: str | None, **options: Any) -> Any:
        from proxyrank import io

        reading = {name: options.pop(name) for name in _READING}
        if archive is None:
            return command(archive=None, **options)
        loaded = io.read_archive(archive, **reading, **fixed)
        if borrow_correlation is not None:
            loaded = io.borrow_correlation(loaded, _number_or_path(borrow_correlation))
        note_exclusions(loaded)
        return command(archive=loaded, **options)

    argument = click.argument("archive", required=required)
    for decorate in (_borrow_option, *reversed(_READING.values()), argument):
        with_archive = decorate(with_archive)
    return with_archive


optional_archive_options = partial(archive_options, required=False)


def note_exclusions(archive: "Archive") -> None:
    """Say what the ledger holds: a line for each of the commonest reasons."""
    from proxyrank.errors import listing

    groups = sorted(archive.exclusions.groupby("reason"), key=lambda group: -len(group[1]))
    for reason, lines in groups[:REASONS_SHOWN]:
        places = [
            " in ".join(filter(None, (line.metric, line.experiment))) for line in lines.itertuples()
        ]
        note(f"Left out {listing(places, 2)}: {reason}.")
    if rest := sum(len(lines) for _, lines in groups[REASONS_SHOWN:]):
        note(f"The archive's exclusions name these and {rest} more.")


def _number_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
