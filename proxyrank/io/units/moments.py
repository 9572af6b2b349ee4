"""Centred moments of groups of units. They merge exactly, and are all that an archive needs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from proxyrank.archive import Array
from proxyrank.io.contrast import Arm

Key = tuple[str, str, int]  # experiment, arm, fold


class Moments(NamedTuple):
    """Sums over each group's units, of the weights w and residuals d that `contrast.Arm` defines.

    When every weight is 1, `lean` and `overlap` have no need of their metric axes and broadcast.
    """

    keys: list[Key]
    size: Array  # (group,): how many units
    units: Array  # (group, metric): how many have the metric
    weight: Array  # (group, metric): Σ w
    mean: Array  # (group, metric); NaN where the weight is 0
    scatter: Array  # (group, metric, metric): Σ d d'
    lean: Array  # (group, metric, metric): Σ d w'
    overlap: Array  # (group, metric, metric): Σ w w'

    def shifted(self, step: Array) -> tuple[Array, Array]:
        """The scatter and the lean about mean + step, where each d becomes d - step × w."""
        step = np.nan_to_num(step)
        lean = self.lean - step[:, :, None] * self.overlap
        scatter = self.scatter - lean * step[:, None, :]
        scatter -= np.swapaxes(self.lean, 1, 2) * step[:, :, None]
        return scatter, lean

    def arm(self, keys: Sequence[Key]) -> Arm:
        """Some groups, in the order given. One that has no rows comes out empty."""
        position = {key: i for i, key in enumerate(self.keys)}
        index = np.array([position.get(key, -1) for key in keys], int)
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
    sums: list = [0] * 5
    for part, code in zip(parts, codes, strict=True):
        terms = (part.size, part.units, *part.shifted(mean[code] - part.mean), part.overlap)
        for i, term in enumerate(terms):
            sums[i] = sums[i] + grouped_sum(term, code, len(keys))
    size, units, scatter, lean, overlap = sums
    return Moments(keys, size, units, weight, mean, scatter, lean, overlap)


def grouped_sum(values: Array, codes: Array, groups: int) -> Array:
    """Sums along the first axis, by code."""
    count, shape = len(codes), values.shape[1:]
    membership = csr_array((np.ones(count), (codes, np.arange(count))), shape=(groups, count))
    return (membership @ values.reshape(count, int(np.prod(shape)))).reshape(groups, *shape)


def grouped_mean(values: Array, weight: Array, codes: Array, groups: int) -> tuple[Array, Array]:
    """Weighted means of (row, metric) by code, and the total weights.

    Each is taken about one of its own values, so that the mean of equal values is exact.
    """
    known = weight > 0
    anchor = np.full((groups, values.shape[1]), np.nan)
    for m, rows in enumerate(known.T):
        anchor[codes[rows], m] = values[rows, m]
    excess = np.where(known, (values - anchor[codes]) * weight, 0)
    total = grouped_sum(weight, codes, groups)
    return anchor + grouped_sum(excess, codes, groups) / np.maximum(total, 1), total
