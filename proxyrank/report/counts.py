"""How many tests a report rests on, and what was left out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from proxyrank.archive import Archive
from proxyrank.archive.ledger import Cause
from proxyrank.errors import listing
from proxyrank.report.marks import mark
from proxyrank.report.wording import counted


class Counts(NamedTuple):
    """A comparison sets one treatment against its control. It is used if it can show a link."""

    tests: int
    comparisons: int
    used: int
    invalid: int  # tests or arms that failed a check, and are in none of the other counts

    @classmethod
    def of(cls, archive: Archive) -> "Counts":
        tests, comparisons = len(set(archive.parents)), len(archive.experiments)
        return cls(tests, comparisons, int(_used(archive).sum()), len(archive.invalid))

    def __str__(self) -> str:
        used = "all" if self.used == self.comparisons else f"{self.used:,}"
        failed = f", after {self.invalid:,} that failed a check" if self.invalid else ""
        return (
            f"{counted(self.tests, 'test')}{failed} · {counted(self.comparisons, 'comparison')} "
            f"of a treatment with its control, {used} used"
        )


def unused(archive: Archive) -> pd.DataFrame:
    """The comparisons that are not used, and the tests that failed a check, each counted once."""
    causes: dict[str, Cause] = {}
    # The north star's line, if there is one, says why.
    for line in sorted(archive.ledger, key=lambda line: line.metric != archive.north_star):
        causes.setdefault(line.experiment, line.cause)
    groups: dict[tuple[str, str], list[str]] = {}
    for name in np.compress(~_used(archive), archive.experiments).tolist():
        cause = causes.get(name, Cause.NOT_MEASURED)
        groups.setdefault((str(cause), "not used"), []).append(name)
    for line in archive.invalid:
        groups.setdefault((str(line.cause), "failed a check"), []).append(line.experiment)
    rows = [(*key, len(names), listing(names)) for key, names in groups.items()]
    table = pd.DataFrame(rows, columns=["because", "status", "count", "which"])
    return table.sort_values("count", ascending=False, kind="stable")


def ledger_by_cause(archive: Archive) -> pd.DataFrame:
    table = archive.exclusions_by_cause
    return pd.DataFrame(
        {
            "because": table["cause"].map(str),
            "lines": table["lines"].astype(int),
            "comparisons": table["experiments"].map(lambda names: listing(names, 3) or "(all)"),
            "metrics": table["metrics"].map(
                lambda names: listing((name + mark(name) for name in names), 3) or "(all)"
            ),
        }
    )


def _used(archive: Archive) -> np.ndarray:
    measured = np.isfinite(archive.estimates.effect)
    return measured[:, 0] & measured[:, 1:].any(1)
