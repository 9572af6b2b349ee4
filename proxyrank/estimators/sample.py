"""What every estimator starts from: the experiments that a candidate shares with the north star."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, update_wrapper
from typing import NamedTuple, Self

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
        return score_together([self], pairs)[0]


def score_together(kernels: Sequence[Kernel], pairs: Pairs) -> list[Score]:
    """Each kernel's score. They share the sample's deviations and moments."""
    shape, size = pairs.x.shape[:-1], pairs.x.shape[-1]
    count = int(np.prod(shape))
    flat = [column.reshape(count, size) for column in pairs]
    value, code = np.empty((len(kernels), count)), np.empty((len(kernels), count), np.int8)
    for rows in blocks(count, size, MEMORY_CELLS):
        block = Pairs(*(column[rows] for column in flat))
        paired = ~np.isnan(block.x)
        known = paired & ~np.isnan(block.c)
        plain = _Usable.of(block, paired, paired)
        strict = plain if np.array_equal(known, paired) else _Usable.of(block, paired, known)
        for i, each in enumerate(kernels):
            usable = strict if each.needs_covariance else plain
            value[i, rows], code[i, rows] = usable.score(each.formula)
    return [Score(v.reshape(shape), c.reshape(shape)) for v, c in zip(value, code, strict=True)]


class _Usable(NamedTuple):
    """The problems that have `enough` experiments, and why the others have no score."""

    sample: Sample
    enough: Array
    blank: Score

    @classmethod
    def of(cls, pairs: Pairs, paired: Array, present: Array) -> Self:
        few, lacking = (np.count_nonzero(c, axis=-1) < MIN_EXPERIMENTS for c in (paired, present))
        faults = {Undefined.TOO_FEW: few, Undefined.NEEDS_COVARIANCE: lacking}
        if lacking.any():
            pairs, present = Pairs(*(column[~lacking] for column in pairs)), present[~lacking]
        return cls(Sample.of(pairs, present), ~lacking, Score.unless(np.zeros(len(few)), faults))

    def score(self, formula: Formula) -> Score:
        value, code = (column.copy() for column in self.blank)
        if self.enough.any():
            with np.errstate(divide="ignore", invalid="ignore"):
                value[self.enough], code[self.enough] = Score.unless(*formula(self.sample))
        return Score(value, code)


def kernel(*, needs_covariance: bool) -> Callable[[Formula], Kernel]:
    """Make an estimator of a formula. If it needs c, it sees only the cells where c is known."""
    return lambda formula: Kernel(formula, needs_covariance=needs_covariance)
