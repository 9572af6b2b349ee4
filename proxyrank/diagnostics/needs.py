"""What a check needs of an archive, and what to say when the archive lacks it."""

import numpy as np

from proxyrank.archive import Archive
from proxyrank.errors import InputError

# Any two candidates have a rank correlation of ±1.
MIN_CANDIDATES = 3


class CannotRun(InputError):
    """A check that this archive does not support. The message names the data that would."""


def need_candidates(archive: Archive) -> None:
    if (count := len(archive.candidates)) < MIN_CANDIDATES:
        raise CannotRun(
            f"comparing rankings takes at least {MIN_CANDIDATES} candidates, and the archive has "
            f"{count}. Add candidates."
        )


def has_covariances(archive: Archive) -> bool:
    return not np.isnan(archive.estimates.north_star_covariance[:, 1:]).all()


def need_covariances(archive: Archive) -> None:
    if not has_covariances(archive):
        raise CannotRun(
            "the archive lacks the sampling covariances with the north star. Add a `covariance` "
            "or `correlation` column, or build it from unit-level rows with `summarize`."
        )


def need_measured_covariances(archive: Archive) -> None:
    need_covariances(archive)
    if archive.settings.covariance_assumed:
        source = archive.settings.covariance_source
        raise CannotRun(
            f"the sampling covariances come from {source}, which the archive cannot test, and the "
            "synthetic halves rest on that too. Add measured covariances."
        )


def need_folds(archive: Archive) -> None:
    if archive.folds is None:
        raise CannotRun(
            "the archive has no effects from disjoint halves of each experiment's units, and "
            "summaries cannot stand in for them. Build it from unit-level rows with `summarize`."
        )
