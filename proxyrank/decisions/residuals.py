"""What a proxy promised for some experiments, beside what their north star then measured."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from proxyrank.archive import Array
from proxyrank.decisions.drift import Movements, normal_score
from proxyrank.decisions.readings import Readings

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy


class Residuals(NamedTuple):
    """Arrays by experiment, in which higher is better. NaN marks a north star yet to mature.

    The measured north star shares sampling error with the readings that made the promise, so it
    flatters a proxy. What was `delivered` has the expected shared error taken out.
    """

    promised: Array  # E(τ_y | x)
    link: Array  # the part of it that is due to the readings, and not to the archive's mean
    delivered: Array
    sd: Array  # of delivered less promised
    level: Array  # the measured effect's quantile in its predictive distribution
    margin: Array  # positive where the proxy's rule ships
    movements: Movements

    @classmethod
    def of(cls, proxy: "Proxy", readings: Readings) -> Self:
        found = [_compared(proxy, part) for part in proxy.in_blocks(readings)]
        promised, delivered, sd, level, margin = np.concatenate(found, axis=1)
        link = promised - proxy.model.coefficients[0]
        return cls(promised, link, delivered, sd, level, margin, proxy.movements(readings))

    @property
    def score(self) -> Array:
        """The residual as a normal score, which heavy tails and unequal sizes leave standard."""
        return normal_score(self.level)

    @property
    def by_metric(self) -> Array:
        """The part of each promise that rests on a metric's own movement: (experiment, metric)."""
        return self.movements.influence * self.movements.own


def by_test(values: Array, parents: Array) -> Array:
    """The mean over each test's arms, which share a control and so are not independent."""
    means = (
        pd.DataFrame(values.reshape(len(values), -1), dtype=float)
        .groupby(parents, sort=False)
        .mean()
    )
    return means.to_numpy().reshape(-1, *values.shape[1:])


def _compared(proxy: "Proxy", readings: Readings) -> Array:
    effect = proxy.effect(readings.without_north_star())
    rows = np.flatnonzero(readings.seen[:, 0])
    found = np.full((3, len(readings.effect)), np.nan)
    if len(rows):
        y, expected = readings.effect[rows, :1], proxy.north_star_reading(readings.take(rows))
        weight, mean = expected.weight, expected.mean
        variance = np.vecdot(weight, expected.variance + (expected.centre - mean[:, None]) ** 2)
        level = np.vecdot(weight, ndtr((y - expected.centre) / np.sqrt(expected.variance)))
        found[:, rows] = effect.mean[rows] + y[:, 0] - mean, np.sqrt(variance), level
    return np.array([effect.mean, *found, proxy.rule().margin(effect)])
