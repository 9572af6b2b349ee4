"""From batches of units to their moments: one matrix product for each group in a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io.entries import MAX_CELLS
from proxyrank.io.units import hashing
from proxyrank.io.units.moments import Key, Moments, pool
from proxyrank.io.units.plan import Term
from proxyrank.io.units.rows import Group, Rows
from proxyrank.io.units.winsorizing import Caps, capped

MAX_GROUPS = 400_000  # experiments × arms × strata × folds


@dataclass(frozen=True)
class Reduction:
    """Which values to reduce, and into how many folds."""

    terms: list[Term]
    caps: Caps
    folds: int
    salt: str

    def values(self, rows: Rows) -> list[Array]:
        columns = capped(rows, self.caps)
        return [
            columns[column] if beside is None else columns[column] + 0 * columns[beside]
            for column, beside in self.terms
        ]

    def keys(self, groups: Sequence[Group], codes: Array, hashes: Array) -> tuple[list[Key], Array]:
        """Split groups into folds: the keys, and each unit's position among them."""
        keys = [Key(*group, fold) for group in groups for fold in range(self.folds)]
        return keys, codes * self.folds + hashing.buckets(hashes, self.folds, self.salt)


class Reducer:
    """Sums z z' over each group's units, for z = (1, d, w).

    The residuals d are taken about one of the group's own values, so values near 1e9 keep their
    variance and a constant has none. A metric has a weight w in z only once one differs from 1.
    """

    def __init__(self, reduction: Reduction, metrics: int) -> None:
        self.reduction = reduction
        self.position: dict[Key, int] = {}
        self.products: list[Array] = []
        self.centre = np.empty((0, metrics))
        self.units = np.empty((0, metrics))
        self.weight_row = np.zeros(metrics, int)  # each metric's row of z; row 0 holds ones
        self.z = np.empty((1 + metrics, 0))

    def add(self, rows: Rows) -> None:
        keys, codes = self.reduction.keys(rows.groups, rows.codes, rows.hashes)
        values = self.reduction.values(rows)
        gappy = [
            not rows.complete.issuperset(filter(None, term)) and np.isnan(column.min(initial=0))
            for term, column in zip(self.reduction.terms, values, strict=True)
        ]
        self.add_units(keys, codes, values, gappy)

    def add_units(
        self,
        keys: list[Key],
        codes: Array,
        values: Sequence[Array],
        gappy: Sequence[bool],
        weights: Array | None = None,
    ) -> None:
        """Add units' values (metric, unit). Weights are 1, or 0 under NaN, unless given.

        `gappy` marks the metrics that may have a weight other than 1.
        """
        order = np.argsort(codes.astype(np.min_scalar_type(len(keys))), kind="stable")
        present = np.flatnonzero(sizes := np.bincount(codes))
        sizes = sizes[present]
        starts = sizes.cumsum() - sizes
        groups = self._make_room(
            [keys[code] for code in present.tolist()], np.array(gappy), len(codes)
        )
        z = self.z[:, : len(codes)]
        z[0] = 1
        centre, units = self.centre[groups].T, np.tile(sizes, (len(values), 1))
        for m, column in enumerate(values):
            d = np.take(column, order, out=z[1 + m], mode="clip")
            if (unset := np.isnan(centre[m])).any():
                centre[m, unset] = np.fmax.reduceat(d, starts)[unset]
            d -= np.repeat(centre[m], sizes)
            if self.weight_row[m]:
                known = d == d
                np.putmask(d, ~known, 0)
                z[self.weight_row[m]] = known if weights is None else weights[m][order]
                units[m] = np.add.reduceat(known, starts, dtype=int)
                if weights is not None:
                    d *= z[self.weight_row[m]]
        self.centre[groups] = centre.T
        self.units[groups] += units.T
        product = np.empty((len(z), len(z)))
        for group, start, size in zip(groups, starts.tolist(), sizes.tolist(), strict=True):
            block = z[:, start : start + size]
            self.products[group] += np.matmul(block, block.T, out=product)

    def finish(self) -> Moments:
        d = slice(1, 1 + len(self.weight_row))
        w = self.weight_row if self.weight_row.any() else np.zeros(1, int)
        totals = np.reshape([products[0] for products in self.products], (-1, len(self.z)))
        weight = totals[:, self.weight_row]
        step = totals[:, d] / np.maximum(weight, 1)
        moments = Moments.blank(list(self.position), weight, self.centre + step, len(w))
        self.z = np.empty((0, 0))
        for group in reversed(range(len(totals))):
            zz = self.products.pop()
            moments.add_shifted(group, step[group], zz[d, d], zz[d, w], zz[w][:, w])
        return moments._replace(size=totals[:, 0], units=self.units)

    def merge(self, results: list[Moments]) -> Moments:
        return pool(results)

    def _make_room(self, keys: list[Key], gappy: Array, count: int) -> list[int]:
        """Grow to hold new groups, new weights and `count` units. Return the groups' positions."""
        groups = [self.position.setdefault(key, len(self.position)) for key in keys]
        weighted = np.flatnonzero(gappy & (self.weight_row == 0))
        old, width = len(self.z), len(self.z) + len(weighted)
        check_group_count(len(self.position), len(gappy))
        if len(weighted):  # until now their weights were row 0
            self.weight_row[weighted] = np.arange(old, width)
            rows = np.r_[:old, np.zeros(len(weighted), int)]
            for group, products in enumerate(self.products):
                self.products[group] = products[rows][:, rows]
        if new := len(self.position) - len(self.products):
            self.products += [np.zeros((width, width)) for _ in range(new)]
            self.centre = np.pad(self.centre, [(0, new), (0, 0)], constant_values=np.nan)
            self.units = np.pad(self.units, [(0, new), (0, 0)])
        if width > old or count > self.z.shape[1]:
            # Rows that lie a power of two apart would compete for the same cache lines.
            self.z = np.empty((width, (count | 511) + 9))
        return groups


def check_group_count(groups: int, metrics: int) -> None:
    limit = min(MAX_GROUPS, MAX_CELLS // metrics**2)
    if groups > limit:
        raise InputError(
            f"the rows fall into more than {limit:,} groups of experiment, arm, stratum and fold, "
            f"the limit at {metrics:,} metrics. Check that those columns hold no unit ids, "
            "or take fewer metrics or folds."
        )
