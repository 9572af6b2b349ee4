"""Centred moments of groups of units. They merge exactly, and are all that an archive needs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from proxyrank.archive import Array
from proxyrank.io.contrast import Arm


class Key(NamedTuple):
    """A group of units."""

    experiment: str
    arm: str
    stratum: tuple[str, ...] = ()
    fold: int = 0


class Moments(NamedTuple):
    """Sums over each group's units, of the weights w and residuals d that `contrast.Arm` defines.

    When every weight is 1, the axes of w have length 1 and broadcast.
    """

    keys: list[Key]
    size: Array  # (group,): how many units
    units: Array  # (group, metric): how many have the metric
    weight: Array  # (group, metric): Σ w
    mean: Array  # (group, metric); NaN where the weight is 0
    scatter: Array  # (group, metric, metric): Σ d d'
    residual_weight: Array  # (group, metric, metric): Σ d w'
    weight_products: Array  # (group, metric, metric): Σ w w'

    @classmethod
    def blank(cls, keys: list[Key], weight: Array, mean: Array, weights: int) -> "Moments":
        """Sums of zero, to add to. `weights` is the length of the axes of w: 1, or all metrics."""
        groups, metrics = mean.shape
        shapes = [(metrics, metrics), (metrics, weights), (weights, weights)]
        matrices = (np.zeros((groups, *shape)) for shape in shapes)
        return cls(keys, np.zeros(groups), np.zeros(mean.shape), weight, mean, *matrices)

    def add_shifted(self, group: int, step: Array, dd: Array, dw: Array, ww: Array) -> None:
        """Add sums that were taken about mean - step: each d becomes d - step × w."""
        residual_weight = dw - step[:, None] * ww
        self.scatter[group] += dd - residual_weight * step - dw.T * step[:, None]
        self.residual_weight[group] += residual_weight
        self.weight_products[group] += ww

    def find(self, keys: Sequence[Key]) -> Array:
        """Some groups' positions; -1 for one that has no rows."""
        position = {key: i for i, key in enumerate(self.keys)}
        return np.array([position.get(key, -1) for key in keys], int)

    def arm(self, keys: Sequence[Key]) -> Arm:
        """Some groups, in the order given. One that has no rows comes out empty."""
        index = self.find(keys)
        arm = Arm(self.units[index], self.weight[index], self.mean[index], self.scatter[index])
        for values, empty in zip(arm, (0, 0, np.nan, 0), strict=True):
            values[index < 0] = empty
        return arm


def pool(parts: Sequence[Moments], regroup: Callable[[Key], Key] = lambda key: key) -> Moments:
    """Merge the groups that have the same key after `regroup`. Keys come out sorted."""
    keys = sorted({regroup(key) for part in parts for key in part.keys})
    position = {key: i for i, key in enumerate(keys)}
    codes = [np.array([position[regroup(key)] for key in part.keys], int) for part in parts]
    mean, weight = grouped_mean(
        np.concatenate([part.mean for part in parts]),
        np.concatenate([part.weight for part in parts]),
        np.concatenate(codes),
        len(keys),
    )
    pooled = Moments.blank(keys, weight, mean, max(part.weight_products.shape[1] for part in parts))
    for part, groups in zip(parts, codes, strict=True):
        np.add.at(pooled.size, groups, part.size)
        np.add.at(pooled.units, groups, part.units)
        steps = np.nan_to_num(mean[groups] - part.mean)
        for sums in zip(
            groups, steps, part.scatter, part.residual_weight, part.weight_products, strict=True
        ):
            pooled.add_shifted(*sums)
    return pooled


def grouped_mean(values: Array, weight: Array, codes: Array, groups: int) -> tuple[Array, Array]:
    """Weighted means of (row, metric) by code, and the total weights.

    Each is taken about one of its own values, so that the mean of equal values is exact.
    """
    known = weight > 0
    anchor = np.full((groups, values.shape[1]), np.nan)
    for m, rows in enumerate(known.T):
        anchor[codes[rows], m] = values[rows, m]
    excess = np.where(known, (values - anchor[codes]) * weight, 0)
    rows = np.arange(len(codes))
    membership = csr_array((np.ones(len(codes)), (codes, rows)), shape=(groups, len(codes)))
    total = membership @ weight
    return anchor + membership @ excess / np.maximum(total, 1), total
