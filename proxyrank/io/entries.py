"""What every reader settles about an archive's entries: their names, attributes and directions."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from proxyrank.archive import Array, Exclusion
from proxyrank.errors import InputError, listing
from proxyrank.io.naming import find_name, match_label

MAX_CELLS = 200_000_000  # numbers in an archive's largest array: 1.6 GB


def entry_names(parents: Sequence[str], arms: Sequence[str]) -> list[str]:
    """An experiment's name, followed by the arm's where several share its control."""
    arm_count = Counter(parents)
    return [
        f"{parent}/{arm}" if arm_count[parent] > 1 else parent
        for parent, arm in zip(parents, arms, strict=True)
    ]


def find_control(control: object, arms: list[str], where: str) -> str:
    """The control's label. An arm with two spellings would split in two, so it is refused."""
    folded = pd.Series(arms).str.casefold()
    for _, alike in pd.Series(arms)[folded.duplicated(keep=False)].groupby(folded):
        raise InputError(
            f"{where}: the arm names {listing(alike)} differ only in letter case. Spell them "
            "alike if they are one, or rename one."
        )
    if (label := match_label(control, arms)) is None:
        raise InputError(
            f"{where} has no arm {str(control)!r}. Name the control among {listing(arms)}."
        )
    return label


def directions(metrics: Sequence[str], lower_is_better: Iterable[str], where: str) -> Array:
    """-1 for each metric whose effects change sign so that higher is better, 1 for the others."""
    names = [lower_is_better] if isinstance(lower_is_better, str) else lower_is_better
    flipped = {find_name(name, metrics, "metric", where) for name in names}
    return np.array([-1 if metric in flipped else 1 for metric in metrics])


def attribute(values: pd.Series, experiments: pd.Series, name: str) -> pd.Series:
    """One value per experiment: the earliest `date`, or the only value of any other attribute."""
    if name == "date":
        return values.groupby(experiments).min()
    grouped = values.mask(values == "").groupby(experiments)
    counts = grouped.nunique()
    for experiment in counts.index[counts > 1][:1]:
        raise InputError(
            f"experiment {experiment!r} has {counts[experiment]} values of {name!r}, and an "
            "attribute takes one. Correct them, or rename the column if it describes units."
        )
    return grouped.first().fillna("")


def excluded_cells(
    faults: dict[str, Array], experiments: Sequence[str], metrics: Sequence[str]
) -> list[Exclusion]:
    """Ledger lines for masks (experiment, metric). A whole experiment takes one line."""
    ledger = []
    for reason, cells in faults.items():
        whole = cells.all(axis=1, keepdims=True)
        ledger += [Exclusion(experiments[k], "", reason) for k, _ in np.argwhere(whole)]
        single = np.argwhere(cells & ~whole)
        ledger += [Exclusion(experiments[k], metrics[m], reason) for k, m in single]
    return ledger


def check_size(experiments: int, metrics: int, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{experiments:,} experiments by {metrics:,} metrics need {cells:,} numbers, and the "
            f"limit is {MAX_CELLS:,}. Check the experiment and metric columns, or take fewer "
            "metrics."
        )
