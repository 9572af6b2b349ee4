"""The coordinates in which the iterative estimators search.

Their objectives are unchanged by x = a x', y = b x' + d y'. Choosing (a, b, d) to make a typical
covariance the identity frees the search, and its tolerances, from the metrics' units.
"""

from typing import NamedTuple, Self

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.sample import Sample

# A singular Ω_k would give its experiment infinite weight. Nearer 1, rounding stalls the search.
MAX_ERROR_CORRELATION = 1 - 1e-7


class Weighted(NamedTuple):
    """A sample centred on its precision-weighted mean, with every Ω_k invertible."""

    present: Array
    weight: Array  # ∝ 1 / √(vx vy), and sums to 1
    x: Array
    y: Array
    vx: Array
    vy: Array
    c: Array

    @classmethod
    def of(cls, s: Sample) -> Self:
        # An absent cell borrows the mean Ω. It has no weight, and needs no special case later.
        vx, vy, c = (
            v if s.present.all() else np.where(s.present, v, s.mean(v)[:, None])
            for v in (s.vx, s.vy, s.c)
        )
        size = np.sqrt(vx * vy)
        limit = MAX_ERROR_CORRELATION * size
        weight = s.present / size
        weight /= weight.sum(-1, keepdims=True)
        x, y = (d - np.vecdot(weight, d)[:, None] for d in (s.dx, s.dy))
        return cls(s.present, weight, x, y, vx, vy, np.minimum(np.maximum(c, -limit), limit))

    def mean_errors(self) -> Array:
        """The weighted mean of Ω_k, (problem, 2, 2)."""
        return self._mean_matrix(self.vx, self.c, self.vy)

    def mean_squares(self) -> Array:
        """The weighted covariance of the effects, (problem, 2, 2)."""
        return self._mean_matrix(self.x**2, self.x * self.y, self.y**2)

    def whitened(self, typical: Array) -> tuple[Self, Array]:
        """The sample where `typical` is the identity, and the way back: [[a, 0], [b, d]]."""
        a = np.sqrt(typical[:, 0, 0])
        b = typical[:, 0, 1] / a
        d = np.sqrt(np.maximum(typical[:, 1, 1] - b**2, np.spacing(typical[:, 1, 1])))
        slope, per_a, per_d = (b / a)[:, None], 1 / a[:, None], 1 / d[:, None]
        c = self.c - slope * self.vx
        white = self._replace(
            x=self.x * per_a,
            y=(self.y - slope * self.x) * per_d,
            vx=self.vx * per_a**2,
            vy=(self.vy - slope * (self.c + c)) * per_d**2,
            c=c * (per_a * per_d),
        )
        return white, np.stack([a, 0 * a, b, d], -1).reshape(-1, 2, 2)

    def _mean_matrix(self, xx: Array, xy: Array, yy: Array) -> Array:
        xx, xy, yy = (np.vecdot(self.weight, entry) for entry in (xx, xy, yy))
        return np.stack([xx, xy, xy, yy], -1).reshape(-1, 2, 2)


def lowest_of_each(problem: Array, value: Array) -> Array:
    """Among searches that each belong to a problem, the position of each problem's lowest."""
    order = np.lexsort((value, problem))
    return order[np.unique(problem[order], return_index=True)[1]]
