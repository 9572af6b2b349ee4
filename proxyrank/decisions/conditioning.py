"""A proxy's model applied to readings: by every metric, or by its fixed composite alone."""

from collections.abc import Callable

import numpy as np

from proxyrank.archive import Array
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.mixture import Mixture
from proxyrank.decisions.readings import Readings

Inference = Callable[[EffectModel, Readings, Array], Mixture]


def from_composite(
    infer: Inference, model: EffectModel, weight: Array, readings: Readings, correlation: Array
) -> Mixture:
    """Infer from the composite alone, or from as much of it as each experiment measured."""
    patterns, which = np.unique(readings.seen[:, 1:] & (weight != 0), axis=0, return_inverse=True)
    found = []
    for i, pattern in enumerate(patterns):
        rows, used = np.flatnonzero(which == i), weight * pattern if pattern.any() else weight
        summed = summed_readings(readings.take(rows), correlation[rows], used)
        found.append(infer(model.through(used[None]), summed, summed.correlation))
    back = np.argsort(np.argsort(which, kind="stable"))
    return Mixture(*np.concatenate(found, axis=1)[:, back])


def summed_readings(readings: Readings, correlation: Array, weight: Array) -> Readings:
    """The north star and one weighted sum, which is NaN where a metric with weight is missing."""
    total = np.where(weight == 0, 0, readings.effect[:, 1:]) @ weight
    errors = np.where(weight == 0, 0, readings.sd[:, 1:]) * weight
    sd = np.sqrt(np.vecdot(errors, np.matvec(correlation[:, 1:, 1:], errors)))
    shared = np.nan_to_num(np.vecdot(errors, correlation[:, 0, 1:]) / sd)
    matrices = np.array([[correlation[:, 0, 0], shared], [shared, np.ones(len(sd))]]).T
    effect = np.column_stack([readings.effect[:, 0], total])
    return Readings(effect, np.column_stack([readings.sd[:, 0], sd]), matrices)
