"""The ARCHIVE argument, and the options that say how to read it."""

from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from proxyrank.cli.parsing import Command, assignments, names, repeated, together
from proxyrank.cli.printing import mark_lower_is_better, note
from proxyrank.errors import listing

if TYPE_CHECKING:
    from proxyrank.archive import Archive

REASONS_SHOWN = 3  # for each cause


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

READING = {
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
        "--where",
        "where",
        "COLUMN=VALUE",
        assignments,
        "Read only the rows, or a saved archive's experiments, with this value.",
    ),
    "since": click.option(
        "--since", metavar="DATE", help="Read only experiments of this date or later."
    ),
    "replace": click.option(
        "--replace", is_flag=True, help="Where saved archives share a test, keep the last listed."
    ),
    "snapshot": click.option(
        "--snapshot",
        metavar="WHICH",
        help="Among repeated readings: first, last, or the last at or before a time.",
    ),
    "control": click.option(
        "--control", metavar="ARM", help="The control's label, if each arm has its own rows."
    ),
    "relative": relative_option,
    "confidence": click.option(
        "--confidence", default=0.95, show_default=True, help="The level of the table's intervals."
    ),
    "log": repeated(
        "--log", "log", "A,B|all", names, "Metrics whose effects are ratios: take their logs."
    ),
    "lower_is_better": lower_is_better_option,
}
_FOR_SAVED_ARCHIVES = ("north_star", "where", "since", "replace")
_borrow_option = click.option(
    "--borrow-correlation",
    metavar="FILE|NUMBER",
    help="For a table without covariances: a matrix of the metrics' correlations across units, "
    "or one sampling-error correlation with the north star.",
)


def archive_options(command: Command, required: bool = True, **fixed: Any) -> Command:
    """Give a command the ARCHIVE argument and its options, and call it with a loaded `archive`."""

    @wraps(command)
    def with_archive(
        archive: tuple[str, ...], borrow_correlation: str | None, **options: Any
    ) -> Any:
        from proxyrank import io
        from proxyrank.io.saved import archive_paths

        reading = {name: options.pop(name) for name in READING}
        if not archive:
            return command(archive=None, **options)
        source = archive[0] if len(archive) == 1 else archive
        if archive_paths(source):  # one configuration file serves tables and saved archives alike
            given_by = click.get_current_context().get_parameter_source
            reading = {
                name: value
                for name, value in reading.items()
                if name in _FOR_SAVED_ARCHIVES or given_by(name) is not ParameterSource.DEFAULT_MAP
            }
        loaded = io.read_archive(source, **reading, **fixed)
        if borrow_correlation is not None:
            loaded = io.borrow_correlation(loaded, _number_or_path(borrow_correlation))
        mark_lower_is_better(loaded.settings.lower_is_better or ())
        note_exclusions(loaded)
        if fixed.get("need_north_star", True):
            _note_unpaired(loaded)
        return command(archive=loaded, **options)

    argument = click.argument("archive", nargs=-1, required=required)
    return together(argument, *READING.values(), _borrow_option)(with_archive)


optional_archive_options = partial(archive_options, required=False)


def note_exclusions(archive: "Archive") -> None:
    """Say what the ledger holds: for every cause, a line for each of its commonest reasons."""
    from proxyrank.archive.ledger import PARTS_OF_TESTS

    for cause in archive.exclusions_by_cause["cause"]:
        places: dict[str, list[str]] = {}
        for line in archive.ledger:
            if line.cause is cause:
                place = " in ".join(filter(None, (line.metric, line.experiment)))
                places.setdefault(line.reason, []).append(place)
        reasons = sorted(places, key=lambda reason: -len(places[reason]))
        for reason in reasons[:REASONS_SHOWN]:
            named = list(filter(None, places[reason]))
            lead = "Left out of" if named and cause in PARTS_OF_TESTS else "Left out"
            note(f"{lead} {listing(named, 2)}: {reason}." if named else f"{lead} {reason}.")
        if rest := sum(len(places[reason]) for reason in reasons[REASONS_SHOWN:]):
            note(f"Left out {rest} more because {cause}. The report lists all.")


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
