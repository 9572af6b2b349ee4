"""What every estimator starts from: the experiments that a candidate shares with the north star."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, update_wrapper
from typing import Self

import numpy as np

from proxyrank.archive import MIN_EXPERIMENTS, Array, Pairs
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks
from proxyrank.estimators.score import Faults, Score, Undefined


@dataclass(frozen=True, eq=False)
class Sample:
    """Pairs as arrays (problem, experiment), with zeros in the cells that are not `present`."""

    present: Array
    x: Array
    y: Array
    vx: Array
    vy: Array
    c: Array

    @classmethod
    def of(cls, pairs: Pairs, present: Array) -> Self:
        if present.all():
            return cls(present, *pairs)
        return cls(present, *(np.where(present, column, 0) for column in pairs))

    @cached_property
    def count(self) -> Array:
        return np.count_nonzero(self.present, axis=-1)

    @cached_property
    def dx(self) -> Array:
        return self._deviations(self.x)

    @cached_property
    def dy(self) -> Array:
        return self._deviations(self.y)

    @cached_property
    def sxx(self) -> Array:
        return np.vecdot(self.dx, self.dx) / (self.count - 1)

    @cached_property
    def sxy(self) -> Array:
        return np.vecdot(self.dx, self.dy) / (self.count - 1)

    @cached_property
    def syy(self) -> Array:
        return np.vecdot(self.dy, self.dy) / (self.count - 1)

    def mean(self, values: Array) -> Array:
        return values.sum(-1) / self.count

    def _deviations(self, values: Array) -> Array:
        # Measured from one of the values, so that a constant deviates by exactly zero.
        first = values[np.arange(len(values)), self.present.argmax(-1)]
        complete = self.present.all()
        shifted = values - first[:, None]
        shifted -= self.mean(shifted if complete else shifted * self.present)[:, None]
        return shifted if complete else shifted * self.present


Formula = Callable[[Sample], tuple[Array, Faults]]


class Kernel:
    """An estimator: call it on `Pairs` with any batch axes for a `Score`.

    It deals with missing cells, batches and too few experiments, so that its formula need not.
    """

    def __init__(self, formula: Formula, *, needs_covariance: bool) -> None:
        update_wrapper(self, formula)
        self.formula = formula
        self.needs_covariance = needs_covariance

    def __call__(self, pairs: Pairs) -> Score:
        shape, size = pairs.x.shape[:-1], pairs.x.shape[-1]
        count = int(np.prod(shape))
        flat = [column.reshape(count, size) for column in pairs]
        value, code = np.empty(count), np.empty(count, np.int8)
        for rows in blocks(count, size, MEMORY_CELLS):
            value[rows], code[rows] = self._score(Pairs(*(column[rows] for column in flat)))
        return Score(value.reshape(shape), code.reshape(shape))

    def _score(self, pairs: Pairs) -> Score:
        paired = ~np.isnan(pairs.x)
        present = paired & ~np.isnan(pairs.c) if self.needs_covariance else paired
        enough = np.count_nonzero(present, axis=-1) >= MIN_EXPERIMENTS
        value, code = np.full(len(enough), np.nan), np.zeros(len(enough), np.int8)
        if not enough.all():
            few = np.count_nonzero(paired, axis=-1) < MIN_EXPERIMENTS
            lacking = {Undefined.TOO_FEW: few, Undefined.NEEDS_COVARIANCE: ~enough}
            value, code = Score.unless(value, lacking)
            pairs, present = Pairs(*(column[enough] for column in pairs)), present[enough]
        if enough.any():
            with np.errstate(divide="ignore", invalid="ignore"):
                value[enough], code[enough] = Score.unless(*self.formula(Sample.of(pairs, present)))
        return Score(value, code)


def kernel(*, needs_covariance: bool) -> Callable[[Formula], Kernel]:
    """Make an estimator of a formula. If it needs c, it sees only the cells where c is known."""
    return lambda formula: Kernel(formula, needs_covariance=needs_covariance)
