"""The areas and periods in which a proxy does not deliver what it promises.

A group of tests fails if a proxy that was chosen without it falls short there beyond chance, by
Bonferroni's rule over all the groups, and by enough to matter. Choosing again is slow, so only the
groups that differ most from the rest are tried.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtr

from proxyrank.archive import Archive, Array
from proxyrank.decisions.residuals import Residuals, by_test
from proxyrank.io.groups import MIN_TESTS, Group, areas, periods

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy

ALPHA = 0.05
# So many groups are tried, if the chance of their differing so much is below the screen.
SUSPECTS, SCREEN = 2, 0.5
# A group fails if it delivers less than this share of what was promised.
LEAST_SHARE = 0.5


@dataclass(frozen=True)
class Failure(Group):
    """An area, such as one domain, or a period, in which the proxy is known to fail."""

    tests: int = 0
    promised: float = 0.0  # by the launches that the proxy would have made there,
    delivered: float = 0.0  # and what they gave
    slope: float = 0.0  # of delivered on promised effects, which is 1 where the proxy holds


def covered(failures: list[Failure], archive: Archive) -> Array:
    masks = [failure.covers(archive) for failure in failures]
    return np.any([np.zeros(len(archive.experiments), bool), *masks], axis=0)


def groups(archive: Archive) -> list[Failure]:
    """Everywhere that a failure is looked for."""
    return [Failure(**vars(group)) for group in (*areas(archive), *periods(archive))]


def suspects(
    masks: dict[Failure, Array], left: Array, test: Array, found: Residuals
) -> list[Failure]:
    """The groups that differ most from the rest, in any way that could be a failure.

    Args:
        left: The experiments that chose the proxy whose residuals these are.
    """
    rows = left & np.isfinite(found.level)
    link, shipped, score = found.link, found.margin > 0, found.score[:, None]
    parts = (
        np.column_stack([link, shipped, np.ones(len(link)), found.movements.true])
        / found.sd[:, None]
    )
    # A metric that works backwards in a group also moves oddly there, beside the other metrics.
    oddness = np.abs(found.movements.score)
    x = by_test(np.hstack([parts, oddness > 0])[rows], test[rows])
    y = by_test(np.hstack([score + 0 * parts, oddness])[rows], test[rows])
    chances = {}
    for group, mask in masks.items():
        inside = by_test(mask[rows], test[rows]) > 0
        if min(inside.sum(), (~inside).sum()) >= MIN_TESTS:
            (ours, a), (theirs, b) = (_slopes(x[k], y[k]) for k in (inside, ~inside))
            t = np.max(np.abs(ours - theirs) / np.sqrt(a + b))
            chance = 2 * stdtr(len(x) - 2, -t) * x.shape[1] * len(masks)
            # A group ties with its complement. The smaller comes first, or else the earlier.
            chances[group] = (float(f"{chance:.3g}"), inside.sum(), group.ongoing)
    ranked = sorted(chances, key=chances.__getitem__)
    return [group for group in ranked[:SUSPECTS] if chances[group][0] < SCREEN]


def fails(proxy: "Proxy", found: Residuals, rows: Array, test: Array, groups: int) -> bool:
    """Whether a proxy that was chosen without these experiments falls short in them.

    Args:
        groups: How many groups could have been tested in their place.
    """
    rows = rows & np.isfinite(found.level)
    shipped, ones = found.margin > 0, np.ones(len(rows))
    x, design = (
        by_test((np.column_stack(columns) / found.sd[:, None])[rows], test[rows])
        for columns in ([found.link, shipped], [ones, found.movements.true])
    )
    gap, variance = _slopes(x, by_test(found.score[rows, None], test[rows]))
    carried = np.linalg.pinv(x.T[..., None])[:, 0] @ design
    variance += np.vecdot(carried @ proxy.model.coefficient_covariance, carried)
    # What a unit of each regressor promises: itself, and a launch's mean gain.
    due = np.array([1, found.promised[rows & shipped].sum() / max((rows & shipped).sum(), 1)])
    chance = stdtr(len(x) - 1, gap / np.sqrt(variance)) * len(due) * groups
    return bool(np.any((chance < ALPHA) & (due + gap < LEAST_SHARE * due)))


def with_record(failure: Failure, archive: Archive, residuals: Residuals) -> Failure:
    """The failure with its figures, under the proxy that made these residuals."""
    rows = failure.covers(archive) & np.isfinite(residuals.level)
    shipped = rows & (residuals.margin > 0)
    link = (residuals.link / residuals.sd)[rows]
    gap = ((residuals.delivered - residuals.promised) / residuals.sd)[rows]
    return replace(
        failure,
        tests=len(set(archive.parents[rows])),
        promised=float(residuals.promised[shipped].sum()),
        delivered=float(residuals.delivered[shipped].sum()),
        slope=float(1 + np.linalg.lstsq(link[:, None], gap)[0][0]),
    )


def _slopes(x: Array, y: Array) -> tuple[Array, Array]:
    """Least squares through the origin, column by column, with y's variance taken as at least 1."""
    total = np.maximum((x**2).sum(0), 1e-100)
    slope = (x * y).sum(0) / total
    return slope, np.maximum(np.mean((y - slope * x) ** 2, axis=0), 1) / total
