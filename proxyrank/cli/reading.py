"""The ARCHIVE argument, and the options that say how to read it."""

from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.parsing import Command, assignments, names, repeated, together
from proxyrank.cli.printing import mark_lower_is_better, note
from proxyrank.errors import listing

if TYPE_CHECKING:
    from proxyrank.archive import Archive

REASONS_SHOWN = 5


lower_is_better_option = repeated(
    "--lower-is-better",
    "lower_is_better",
    "A,B",
    names,
    "Metrics whose effects change sign, so that higher is better in all.",
)
relative_option = click.option(
    "--relative", is_flag=True, help="Turn arms' means into relative lifts, not differences."
)

_READING = {
    "north_star": click.option(
        "--north-star", metavar="METRIC", help="The metric that the others should track."
    ),
    "columns": repeated(
        "--column",
        "columns",
        "ROLE=NAME",
        assignments,
        "The table's name for a column, as in effect=abs_delta. Repeat for each.",
    ),
    "where": repeated(
        "--where", "where", "COLUMN=VALUE", assignments, "Read only the rows with this value."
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


def archive_options(command: Command, required: bool = True, **fixed: Any) -> Command:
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
        mark_lower_is_better(loaded.settings.lower_is_better or ())
        note_exclusions(loaded)
        if fixed.get("need_north_star", True):
            _note_unpaired(loaded)
        return command(archive=loaded, **options)

    argument = click.argument("archive", required=required)
    return together(argument, *_READING.values(), _borrow_option)(with_archive)


optional_archive_options = partial(archive_options, required=False)


def note_exclusions(archive: "Archive") -> None:
    """Say what the ledger holds: a line for each of the commonest reasons."""
    groups = sorted(archive.exclusions.groupby("reason"), key=lambda group: -len(group[1]))
    for reason, lines in groups[:REASONS_SHOWN]:
        places = [
            " in ".join(filter(None, (line.metric, line.experiment))) for line in lines.itertuples()
        ]
        note(f"Left out {listing(places, 2)}: {reason}.")
    if rest := sum(len(lines) for _, lines in groups[REASONS_SHOWN:]):
        note(f"{rest} more were left out. The report lists all, as does `archive.exclusions`.")


def _note_unpaired(archive: "Archive") -> None:
    """Name the experiments that can show no link. A mistyped name makes two of them."""
    import numpy as np

    missing = np.isnan(archive.estimates.effect)
    cases = {repr(archive.north_star): missing[:, 0], "any candidate": missing[:, 1:].all(1)}
    for lacking, absent in cases.items():
        if absent.any():
            places = listing(np.compress(absent, archive.experiments).tolist(), 3)
            note(f"No link can show in {places}: there is no usable effect on {lacking}.")


def _number_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
