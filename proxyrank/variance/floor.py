"""The resolution floor: the smallest value that a design can tell from zero.

Draw data in which the quantity is truly zero, run the same estimator, and take a high percentile
of what comes out. An estimate that does not clear its floor is unresolved. It is never absent.
"""

from collections.abc import Callable

import numpy as np

from proxyrank.archive import Array
from proxyrank.progress import progress_bar

FLOOR_LEVEL = 0.95
MIN_DRAWS = 100
BATCH_NUMBERS = 250_000


def in_batches(
    draw: Callable[[int], Array], draws: int, *, numbers_per_draw: int, label: str
) -> Array:
    """Join calls of `draw(count)` along their first axis, each small enough to stay in cache."""
    size = max(1, BATCH_NUMBERS // max(1, numbers_per_draw))
    starts = progress_bar(range(0, draws, size), label=label)
    return np.concatenate([draw(min(size, draws - start)) for start in starts])


def resolution_floor(null_estimates: Array, level: float = FLOOR_LEVEL) -> Array:
    """A high percentile of estimates (draw, ...) made where the truth is zero.

    A draw with no estimate has claimed nothing, so it counts as lying below all the others.
    """
    claims = np.where(np.isnan(null_estimates), -np.inf, null_estimates)
    return np.maximum(np.quantile(claims, level, axis=0, method="higher"), 0)


def resolution(estimate: float, floor: float) -> str:
    """The one wording of an estimate beside its floor."""
    if np.isnan(estimate) or np.isnan(floor):
        return "unresolved: the data cannot estimate it"
    if estimate > floor:
        return f"resolved: {estimate:.3g} is above its floor of {floor:.3g}"
    return (
        f"unresolved: {estimate:.3g} is not above its floor of {floor:.3g}, "
        "which does not show that it is zero"
    )
