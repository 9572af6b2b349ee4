"""Whether a proxy's metrics still move together as they did. This needs no north star.

A metric that teams have learned to push, or whose definition has changed, moves on its own. Its
own movement is what the other metrics do not predict of it: (Pd)_j / P_jj, with d = x - μ and
P = (Σ + Ω)⁻¹.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtr

from proxyrank.archive import Array, mean_of_known
from proxyrank.archive.sampling_errors import outer
from proxyrank.decisions import sequential
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.readings import Readings
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks

# No one experiment may raise an alarm, so a normal score is cut off here.
LARGEST_SCORE = 3.0
# An experiment's scale is estimated from its other metrics, and this many of the usual size.
PRIOR_DF = 2
# In standard deviations: a shift too slight to report, and the size of one that is looked for.
TOLERATED_SHIFT, EXPECTED_SHIFT = 0.1, 0.8


class Movements(NamedTuple):
    """Arrays (experiment, metric), which are zero where the metric was not measured."""

    true: Array  # ΣPd: the true effects, less their mean, as linear shrinkage estimates them
    own: Array  # (Pd)_j / P_jj
    influence: Array  # PΣβ: the change in the prediction for a unit of each reading
    score: Array  # the own movement as a normal score, whatever the experiment's scale

    @classmethod
    def of(cls, model: EffectModel, slope: Array, readings: Readings, usual: Array) -> Self:
        parts = blocks(len(readings.effect), usual.size, MEMORY_CELLS)
        found = [_movements(model, slope, readings.take(rows), usual) for rows in parts]
        return cls(*np.concatenate(found, axis=1))


@dataclass(frozen=True, eq=False)
class UsualMovement:
    """The mean and spread, in the archive, of each metric's score and of that score's size."""

    mean: Array  # (score and size, metric)
    sd: Array
    count: Array  # (metric,)

    @classmethod
    def of(cls, score: Array, seen: Array) -> Self:
        # Two experiments from the standard normal keep a rarely measured metric's spread positive.
        normal, count = cls.normal(seen.shape[1], 2), seen.sum(0)
        features = np.where(seen[:, None], _features(score), np.nan)
        mean = np.nan_to_num(mean_of_known(features, 0))
        squares = np.nansum((features - mean) ** 2, 0) + normal.count * normal.sd**2
        return cls(mean, np.sqrt(squares / (count + 1)), count.clip(1))

    @classmethod
    def normal(cls, metrics: int, count: int) -> Self:
        """What the model implies, for a proxy that kept no such record."""
        size = np.sqrt(2 / np.pi)
        mean, sd = np.array([[0, size], [1, np.sqrt(1 - size**2)]])[..., None] * np.ones(metrics)
        return cls(mean, sd, np.full(metrics, count))

    def log_evidence(self, score: Array, seen: Array) -> Array:
        """For a change in each metric, after each experiment: (experiment, metric, start)."""
        # With one metric, a change of size is only that of the tests, or of their effects.
        kinds = slice(2 if seen.shape[1] > 1 else 1)
        residual = ((_features(score) - self.mean) / self.sd * seen[:, None])[:, kinds]
        design = np.broadcast_to(seen[:, None, :, None], (*residual.shape, 1)).astype(float)
        uncertainty = (1 / self.count + TOLERATED_SHIFT**2)[:, None, None]
        after, _ = sequential.starts(len(score))
        factors = sequential.log_bayes_factors(
            residual, design, uncertainty, design * after[:, None, None], 0.0, EXPECTED_SHIFT
        )
        return np.logaddexp.reduce(factors, axis=1) - np.log(factors.shape[1])


def normal_score(probability: Array) -> Array:
    return np.clip(ndtri(np.clip(probability, 0, 1)), -LARGEST_SCORE, LARGEST_SCORE)


def _features(score: Array) -> Array:
    return np.stack([score, np.abs(score)], axis=1)


def _movements(model: EffectModel, slope: Array, readings: Readings, usual: Array) -> Array:
    seen, unit = readings.seen[:, 1:], np.sqrt(np.diag(model.covariance))
    d = np.nan_to_num(readings.effect[:, 1:] - model.mean) / unit
    sigma = model.covariance / outer(unit)
    total = sigma + readings.completed(usual)[:, 1:, 1:] * outer(readings.sd[:, 1:] / unit)
    precision = np.linalg.inv(np.where(outer(seen), total, np.eye(len(unit))))
    pull, sharpness = np.matvec(precision, d), np.diagonal(precision, axis1=1, axis2=2)
    z = pull / np.sqrt(sharpness)
    df = np.maximum(seen.sum(1, keepdims=True) - 1, 0) + PRIOR_DF
    others = np.maximum(np.vecdot(pull, d)[:, None] - z**2, 0)
    score = normal_score(stdtr(df, z / np.sqrt((others + PRIOR_DF) / df)))
    influence = np.matvec(precision, seen * (sigma @ (slope * unit))) / unit
    return np.array([pull @ sigma * unit, pull / sharpness * unit, influence, score])
