"""Clustered randomisation: each cluster's rows become one weighted unit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io.cells import to_text
from proxyrank.io.units.moments import Moments, grouped_mean, pool
from proxyrank.io.units.reducer import Reducer, Reduction
from proxyrank.io.units.rows import Group, Rows


class _Clusters(NamedTuple):
    key: Array  # a hash of the experiment and the cluster
    arm: Array
    hashes: Array
    mean: Array  # (cluster, metric)
    weight: Array  # (cluster, metric): the rows that have it


class ClusterReducer:
    """Needs all the rows of a cluster, in any order.

    It adds a last metric that every row has, whose weights count the rows for the test of blanks.
    """

    def __init__(self, reduction: Reduction) -> None:
        self.reduction = reduction
        self.arms: dict[Group, int] = {}
        self.parts: list[tuple[_Clusters, pa.Array]] = []

    def add(self, rows: Rows) -> None:
        columns = self.reduction.values(rows)
        values = np.column_stack([*columns, np.zeros(len(rows.codes))])
        arms = np.array([self.arms.setdefault(arm, len(self.arms)) for arm in rows.groups], int)
        each_row = _Clusters(
            rows.hashes_in_experiment(), arms[rows.codes], rows.hashes, values, ~np.isnan(values)
        )
        self.parts.append(self._merged([(each_row, rows.units)]))
        sizes = [len(names) for _, names in self.parts]
        if sum(sizes[1:]) > sizes[0]:
            self.parts = [self._merged(self.parts)]

    def finish(self) -> Moments:
        reducer = Reducer(self.reduction, len(self.reduction.terms) + 1)
        if self.arms:
            clusters, _ = self._merged(self.parts)
            keys, codes = self.reduction.keys(list(self.arms), clusters.arm, clusters.hashes)
            values = list(clusters.mean.T)
            reducer.add_units(keys, codes, values, [True] * len(values), clusters.weight.T)
        return reducer.finish()

    def merge(self, results: list[Moments]) -> Moments:
        return pool(results)

    def _merged(self, parts: list[tuple[_Clusters, pa.Array]]) -> tuple[_Clusters, pa.Array]:
        """One line for each cluster, and the clusters' names."""
        lines = _Clusters(*map(np.concatenate, zip(*(part for part, _ in parts), strict=True)))
        names = pa.concat_arrays([names for _, names in parts])
        codes, keys = pd.factorize(lines.key)
        if len(keys) == len(codes):
            return lines, to_text(names)
        last = np.empty(len(keys), int)
        last[codes] = np.arange(len(codes))
        for line in np.flatnonzero(lines.arm != lines.arm[last][codes])[:1]:
            one, other = (list(self.arms)[lines.arm[i]] for i in (line, last[codes[line]]))
            cluster = f"cluster {str(names[line])!r} of experiment {one.experiment!r}"
            if one.arm == other.arm:
                raise InputError(
                    f"{cluster} is in more than one stratum. Stratify by something that each "
                    "cluster has one of, such as the day on which it was assigned."
                )
            raise InputError(
                f"{cluster} is in both arms {one.arm!r} and {other.arm!r}. Name as the cluster "
                "what was assigned whole to an arm, with ids that differ between arms."
            )
        mean, weight = grouped_mean(lines.mean, lines.weight, codes, len(keys))
        merged = _Clusters(keys, lines.arm[last], lines.hashes[last], mean, weight)
        return merged, to_text(names.take(last))
