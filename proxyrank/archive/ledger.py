"""The exclusion ledger: every experiment or cell left out, and why."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr


class Cause(StrEnum):
    """The kinds of exclusion. Each value reads as a heading, and a file stores its name."""

    SAMPLE_RATIO = "the arms' sizes contradict the planned split"
    UNEVEN_BLANKS = "the share of blanks differs between arms"
    CHANGED_SPLIT = "the split between arms changed during the test"
    MISSING_ARM = "there is no control, or no treatment"
    UNASSIGNED_ROWS = "rows have no experiment or arm"
    EMPTY_FILE = "a file has no rows"
    STRAY_ARM = "rows are in an arm that is no part of the test"
    UNPAIRED_STRATUM = "a stratum lacks one of the arms"
    IMMATURE = "the north star has not matured"
    NOT_MEASURED = "the metric was not measured"
    TOO_FEW_UNITS = "an arm has too few units"
    NO_SNAPSHOT = "there is no reading at the chosen time"
    NO_VARIANCE = "the sampling variance is not known"
    CONSTANT = "the metric is constant"
    CAPPED_FLAT = "the cap leaves the metric constant"
    INFINITE = "a value is infinite"
    PLACEHOLDER = "a value looks like a placeholder"
    NOT_NORMAL = "the statistic or interval is not that of a normal estimate"
    UNDEFINED = "a ratio or lift is undefined"
    TIED = "the metric moves exactly with the north star"
    LARGE_EFFECT = "the effect exceeds the limit that was set"
    UNKNOWN_COVARIANCE = "the covariance with the north star is not known"
    NOT_A_METRIC = "the column is no metric"
    UNUSABLE_ATTRIBUTE = "the column cannot describe the experiments"
    NO_DATE = "the experiment has no date"
    REPLACED = "a newer reading replaced it"
    OTHER = "another reason"


# These lines leave out some of a test's rows, or an older reading, and the test itself stays.
PARTS_OF_TESTS = (Cause.UNASSIGNED_ROWS, Cause.STRAY_ARM, Cause.UNPAIRED_STRATUM, Cause.REPLACED)


class Fault(NamedTuple):
    """Why some cells cannot be used."""

    reason: str
    cause: Cause


class Exclusion(NamedTuple):
    """One line of the ledger. An empty `metric` or `experiment` stands for all of them."""

    experiment: str
    metric: str
    reason: str  # in words, with this line's own figures
    cause: Cause = Cause.OTHER


def to_variables(exclusions: Iterable[Exclusion]) -> dict[str, tuple[str, np.ndarray]]:
    """The ledger as variables of an archive's dataset."""
    lines = [(*line[:3], line.cause.name) for line in exclusions]
    columns = zip(*lines, strict=True) if lines else [()] * len(Exclusion._fields)
    return {
        f"excluded_{name}": ("exclusion", np.array(column, dtype=str))
        for name, column in zip(Exclusion._fields, columns, strict=True)
    }


def from_variables(data: xr.Dataset) -> list[Exclusion]:
    """The ledger held in an archive's dataset."""
    columns = (data[f"excluded_{name}"].values.tolist() for name in Exclusion._fields)
    return [Exclusion(k, m, why, Cause[cause]) for k, m, why, cause in zip(*columns, strict=True)]


def by_cause(exclusions: Iterable[Exclusion]) -> pd.DataFrame:
    """A row for each cause, commonest first: its lines, and the experiments and metrics named."""
    groups: dict[Cause, list[Exclusion]] = {}
    for line in exclusions:
        groups.setdefault(line.cause, []).append(line)
    rows = [
        (
            cause,
            len(lines),
            list(dict.fromkeys(line.experiment for line in lines if line.experiment)),
            list(dict.fromkeys(line.metric for line in lines if line.metric)),
        )
        for cause, lines in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    return pd.DataFrame(rows, columns=["cause", "lines", "experiments", "metrics"], dtype=object)
