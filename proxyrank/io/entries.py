"""What every reader settles about an archive's entries: their names, attributes and directions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from proxyrank.archive import Array, Cause, Exclusion, Fault
from proxyrank.archive.arms import degrees_of_freedom
from proxyrank.errors import InputError, listing
from proxyrank.io import dates, naming
from proxyrank.io.cells import CellError

MAX_CELLS = 200_000_000  # numbers in an archive's largest array: 1.6 GB
MAX_METRICS = 2_000
IMMATURE = Fault("the north star is immature: it has too few values, or none yet", Cause.IMMATURE)


def entry_names(parents: Sequence[str], arms: Sequence[str]) -> list[str]:
    """An experiment's name, followed by the arm's where several share its control."""
    arm_count = Counter(parents)
    return [
        f"{parent}/{arm}" if arm_count[parent] > 1 else parent
        for parent, arm in zip(parents, arms, strict=True)
    ]


def find_control(control: object, arms: list[str], where: str) -> str:
    """The control's label. An arm with two spellings would split in two, so it is refused."""
    for alike in naming.respellings(arms):
        raise naming.respelling_error(alike, "arm", where)
    if (label := naming.match_label(control, arms)) is None:
        raise InputError(
            f"{where} has no arm {str(control)!r}. Name the control among {listing(arms)}."
        )
    return label


def directions(metrics: Sequence[str], lower_is_better: Iterable[str], where: str) -> Array:
    """-1 for each metric whose effects change sign so that higher is better, 1 for the others."""
    flipped = naming.find_names(lower_is_better, metrics, "metric", where)
    return np.array([-1 if metric in flipped else 1 for metric in metrics])


def attribute(
    values: pd.Series, experiments: pd.Series, name: str, *, asked: bool
) -> pd.Series | Exclusion:
    """One value per experiment: the earliest `date`, or the only value of any other attribute.

    A column that cannot serve gives a line for the ledger, and stops only what needs it later.
    Several values in an attribute that was `asked` for are an error at once.
    """
    if name == "date":
        try:
            return dates.to_times(values, serials=True).groupby(experiments).min()
        except CellError as error:
            reason = f"in experiment {experiments.iloc[error.position]!r}, {error}".rstrip(".")
            return Exclusion("", name, reason, Cause.UNUSABLE_ATTRIBUTE)
    grouped = values.mask(values == "").groupby(experiments)
    counts = grouped.nunique()
    for experiment in counts.index[counts > 1][:1]:
        reason = f"experiment {experiment!r} has several values of {name!r}"
        if asked:
            raise InputError(
                f"{reason}, and an attribute takes one. Correct them, or leave it out."
            )
        return Exclusion("", name, reason, Cause.UNUSABLE_ATTRIBUTE)
    return grouped.first().fillna("")


def design(treated: Array, controls: Array, share: Array, usable: Array) -> dict[str, Array]:
    """Each entry's degrees of freedom and control share: the medians over its usable metrics.

    The arms' sizes and the control's share of the variance are (experiment, metric).
    """
    cells = {
        "degrees_of_freedom": degrees_of_freedom(treated, controls, share),
        "control_share": share,
    }
    return {
        name: pd.DataFrame(values).where(usable).median(axis=1).to_numpy()
        for name, values in cells.items()
    }


def excluded_cells(
    faults: dict[Fault, Array], experiments: Sequence[str], metrics: Sequence[str]
) -> list[Exclusion]:
    """Ledger lines for masks (experiment, metric). A whole experiment takes one line."""
    ledger = []
    for fault, cells in faults.items():
        whole = cells.all(axis=1, keepdims=True)
        ledger += [Exclusion(experiments[k], "", *fault) for k, _ in np.argwhere(whole)]
        single = np.argwhere(cells & ~whole)
        ledger += [Exclusion(experiments[k], metrics[m], *fault) for k, m in single]
    return ledger


def unassigned_rows(counts: Mapping[str, int]) -> list[Exclusion]:
    """Ledger lines for rows that lack a label, counted by experiment."""
    return [
        Exclusion(
            name,
            "",
            f"rows that name no {'arm' if name else 'experiment'}: {count:,}",
            Cause.UNASSIGNED_ROWS,
        )
        for name, count in sorted(counts.items())
    ]


def check_metric_count(count: int, where: str, limit: int = MAX_METRICS) -> None:
    if count > limit:
        raise InputError(
            f"{where} has {count:,} metrics, and the limit is {limit:,}. Check that the "
            "metrics' names hold no ids or segments, or take fewer."
        )


def check_size(experiments: int, metrics: int, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{experiments:,} experiments by {metrics:,} metrics need {cells:,} numbers, and the "
            f"limit is {MAX_CELLS:,}. Check the experiment and metric columns, or take fewer "
            "metrics."
        )
