"""What an estimator returns: a value, or NaN and the reason."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from proxyrank.archive import MIN_EXPERIMENTS, Array


class Undefined(StrEnum):
    """Why a candidate has no score."""

    TOO_FEW = f"measured beside the north star in fewer than {MIN_EXPERIMENTS} experiments"
    NEEDS_COVARIANCE = "needs the sampling covariance with the north star, which is unknown"
    CONSTANT_CANDIDATE = "the candidate's effect is the same in every experiment"
    CONSTANT_NORTH_STAR = "the north star's effect is the same in every experiment"
    CANDIDATE_VARIANCE = "the candidate's true-effect variance is unresolved"
    NORTH_STAR_VARIANCE = "the north star's true-effect variance is unresolved"
    BOTH_VARIANCES = "the true-effect variances of both metrics are unresolved"
    OUT_OF_RANGE = "the estimated true-effect correlation lies outside [-1, 1]"
    VERTICAL = "the line of best fit is vertical"
    NOT_CONVERGED = "the fit did not converge"


Faults = Mapping[Undefined, Array]

_REASONS = ["", *Undefined]


class Score(NamedTuple):
    """Scores (..., candidate), and for each a code that is zero where it is defined."""

    value: Array
    code: Array

    @classmethod
    def unless(cls, value: Array, faults: Faults) -> Self:
        """The value where no fault holds. Elsewhere NaN, and the first fault is the reason."""
        code = np.zeros(np.shape(value), np.int8)
        for reason, holds in faults.items():
            code[holds & (code == 0)] = _REASONS.index(reason)
        return cls(np.where(code == 0, value, np.nan), code)

    @property
    def reason(self) -> Array:
        """The reasons in words; empty where the score is defined."""
        return np.array(_REASONS, dtype=str)[self.code]
