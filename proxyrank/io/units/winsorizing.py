"""Winsorising at exact quantiles of each experiment, taken over all its arms together."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

import numpy as np

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io.units.rows import Rows
from proxyrank.io.units.tasks import Count, Run

Caps = dict[str, dict[str, tuple[float, float]]]  # column -> experiment -> (lowest, highest)
Tail = tuple[str, str, int]  # column, experiment, and -1 for the lower tail or 1 for the upper


def quantile_range(name: str, given: float | Sequence[float]) -> tuple[float, float]:
    """One quantile caps from above only."""
    ends = np.atleast_1d(given).tolist()
    lower, upper = ends if len(ends) == 2 else (0, ends[0])
    if len(ends) > 2 or not 0 <= lower < 0.5 < upper <= 1:
        raise InputError(
            f"cannot winsorise {name!r} at {given}. Give a quantile such as 0.99, or two such as "
            "0.01 and 0.99."
        )
    return lower, upper


def find_caps(run: Run, quantiles: Mapping[str, tuple[float, float]]) -> Caps:
    """Count the values in one pass, then keep the tails in another.

    The upper cap of n values is the ⌈qn⌉-th smallest; the lower cap mirrors it.
    """
    if not quantiles:
        return {}
    counts = run(Count(_count_known), list(quantiles))
    sizes = {
        (column, experiment, side): count + 1 - ceil(round(share * count, 6))
        for (column, experiment), count in counts.items()
        for side, share in ((-1, 1 - quantiles[column][0]), (1, quantiles[column][1]))
    }
    tails = run(_Tails(sizes), list(quantiles))
    caps: Caps = {column: {} for column in quantiles}
    for column, experiment in sorted(counts):
        lowest, highest = (side * float(tails[column, experiment, side].min()) for side in (-1, 1))
        caps[column][experiment] = (lowest, highest)
    return caps


def capped(rows: Rows, caps: Caps) -> dict[str, Array]:
    """The rows' values, each held within its experiment's caps."""
    values = dict(rows.values)
    for column, by_experiment in caps.items():
        bounds = [by_experiment.get(group.experiment, (-np.inf, np.inf)) for group in rows.groups]
        values[column] = np.clip(values[column], *np.reshape(bounds, (-1, 2)).T[:, rows.codes])
    return values


def _known_values(rows: Rows) -> Iterator[tuple[str, str, Array]]:
    order = np.argsort(rows.codes, kind="stable")
    ends = np.bincount(rows.codes).cumsum()
    for column, values in rows.values.items():
        for group, part in zip(rows.groups, np.split(values[order], ends), strict=False):
            if len(known := part[~np.isnan(part)]):
                yield column, group.experiment, known


def _count_known(rows: Rows) -> Iterator[tuple[tuple[str, str], int]]:
    for column, experiment, values in _known_values(rows):
        yield (column, experiment), len(values)


class _Tails:
    """The most extreme values on each side, signed so that they are the largest."""

    def __init__(self, sizes: dict[Tail, int]) -> None:
        self.sizes = sizes
        self.tails: dict[Tail, Array] = {}

    def add(self, rows: Rows) -> None:
        for column, experiment, values in _known_values(rows):
            for side in (-1, 1):
                self._keep(self.tails, (column, experiment, side), side * values)

    def finish(self) -> dict[Tail, Array]:
        return self.tails

    def merge(self, results: list[dict[Tail, Array]]) -> dict[Tail, Array]:
        merged: dict[Tail, Array] = {}
        for result in results:
            for tail, values in result.items():
                self._keep(merged, tail, values)
        return merged

    def _keep(self, tails: dict[Tail, Array], tail: Tail, values: Array) -> None:
        values, size = np.append(tails.get(tail, []), values), self.sizes[tail]
        tails[tail] = np.partition(values, -size)[-size:].copy() if len(values) > size else values
