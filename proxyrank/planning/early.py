"""An archive in which a metric's early reading is the candidate for its final one."""

from dataclasses import replace
from typing import Any

import numpy as np

from proxyrank.archive import Archive, Cause, Exclusion
from proxyrank.archive.sampling_errors import outer
from proxyrank.errors import InputError
from proxyrank.io.repeated import Reading, RepeatedReadings
from proxyrank.planning.overlap import error_correlation


def early_archive(table: Any, north_star: str | None, day: float, **reading: Any) -> Archive:
    """Each test's last reading at or before a day, beside its final one, with their covariance.

    The candidate keeps the metric's name, and the north star is "NAME (final)". So a proxy from
    `choose` predicts from any table of running tests. Tests that had ended by then are left out.

    Args:
        table, north_star, reading: As for `horizon`.
        day: Days since a test began.
    """
    return archive_at(RepeatedReadings.read(table, north_star, **reading), checked_day(day))


def checked_day(day: float) -> float:
    if not (isinstance(day, int | float | np.number) and 0 <= day < np.inf):
        raise InputError(f"the day is {day!r}. Give a number of days since a test began.")
    return float(day)


def archive_at(readings: RepeatedReadings, day: float) -> Archive:
    base, final, early = readings.final, readings.at(), readings.at(day)
    ended = early.day == final.day
    usable = np.isfinite(early.effect + final.effect) & ~ended
    reasons = np.where(ended, "the test had ended", "there is no usable reading")
    ledger = [line._replace(metric="") for line in base.ledger] + [
        Exclusion(base.experiments[k], "", f"{reasons[k]} by day {day:g}", Cause.NO_SNAPSHOT)
        for k in np.flatnonzero(~usable & np.isfinite(final.effect))
    ]
    if not usable.any():
        raise InputError(
            f"no test has both a reading by day {day:g} and a later one. The readings run from "
            f"day {readings.rows['day'].min():g} to day {readings.rows['day'].max():g}: choose a "
            "day between."
        )
    final, early = (Reading(*(values[usable] for values in each)) for each in (final, early))
    correlation = np.where(np.eye(2), 1, error_correlation(early, final)[:, None, None])
    names = (f"{readings.metric} (final)", readings.metric)
    given, labels = base.settings, base.take(usable).data["experiment"].coords
    settings = replace(
        given,
        covariance_source="from the units that early and final readings share",
        metrics=names,
        lower_is_better=given.lower_is_better and names,
        log=given.log and names,
        snapshot=day,
    )
    return Archive.from_arrays(
        np.c_[final.effect, early.effect],
        correlation * outer(np.sqrt(np.c_[final.variance, early.variance])),
        metrics=names,
        north_star=names[0],
        experiments=labels["experiment"].values.tolist(),
        attributes={str(n): labels[n].values for n in labels if n != "experiment"},
        exclusions=ledger,
        settings=settings,
    )
