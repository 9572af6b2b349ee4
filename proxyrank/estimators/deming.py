"""Deming regression with known errors, and York's extension to correlated ones.

The slope is the b at the global minimum of  Σ (y - a - bx)² / (vy + b² vx - 2bc).  With b = tan θ
and the intercept profiled out, that is a smooth periodic function S(θ), often with several minima.
A scan finds them all, and Newton's method refines each.
"""

from dataclasses import replace

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.blocks import CACHE_CELLS, blocks
from proxyrank.estimators.sample import Sample, kernel
from proxyrank.estimators.score import Faults, Undefined
from proxyrank.estimators.whitening import Weighted, lowest_of_each

MIN_ANGLES, MAX_ANGLES = 16, 4096
ANGLES_PER_ASPECT = 6
# Radians. Convergence is quadratic, so the error after a step this small is near rounding.
LAST_STEP = 1e-7
VERTICAL = 1e-12
MAX_STEPS = 60


@kernel(needs_covariance=True)
def deming_cov_slope(s: Sample) -> tuple[Array, Faults]:
    """The b that minimises Σ (y - a - bx)² / (vy + b² vx - 2bc)."""
    return _york(s)


@kernel(needs_covariance=False)
def deming_slope(s: Sample) -> tuple[Array, Faults]:
    """The b that minimises Σ (y - a - bx)² / (vy + b² vx)."""
    return _york(replace(s, c=np.zeros_like(s.x)))


def _york(s: Sample) -> tuple[Array, Faults]:
    weighted = Weighted.of(s)
    white, back = weighted.whitened(weighted.mean_errors())
    problem, angle, spacing = _scan(white)
    angle, objective = _refine(white, problem, angle, spacing)
    best = angle[lowest_of_each(problem, objective)]
    slope = (back[:, 1, 0] + back[:, 1, 1] * np.tan(best)) / back[:, 0, 0]
    return np.where(s.syy == 0, 0, slope), {
        Undefined.CONSTANT_CANDIDATE: s.sxx == 0,
        Undefined.VERTICAL: (np.abs(np.cos(best)) < VERTICAL) & (s.syy > 0),
    }


def _angles_needed(s: Weighted) -> Array:
    """S(θ) has no feature narrower than the thinnest error ellipse: scan in step with that."""
    aspect = np.sqrt(((s.vx + s.vy) ** 2 / np.abs(s.vx * s.vy - s.c**2)).max(-1))
    wanted = np.fmin(np.fmax(ANGLES_PER_ASPECT * aspect, MIN_ANGLES), MAX_ANGLES)
    return 2 ** np.ceil(np.log2(wanted)).astype(int)


def _scan(s: Weighted) -> tuple[Array, Array, Array]:
    """Every local minimum of S on a grid: its problem, its angle, and the grid's spacing."""
    needed = _angles_needed(s)
    errors = np.stack([s.vx, s.vy, s.c], 1)
    x, y = s.x * s.present, s.y * s.present
    powers = np.stack([s.present, x, y, x * x, x * y, y * y], 1)
    found = []
    for count in np.unique(needed):
        problems, spacing = np.flatnonzero(needed == count), np.pi / count
        sin, cos = np.sin(spacing * np.arange(count)), np.cos(spacing * np.arange(count))
        across = np.stack([sin**2, cos**2, -2 * sin * cos])
        sums = np.empty((len(problems), 6, count))
        for rows in blocks(len(problems), count * x.shape[-1], 8 * CACHE_CELLS):
            variance = errors[problems[rows]].mT @ across
            sums[rows] = powers[problems[rows]] @ np.reciprocal(variance, out=variance)
        w, wx, wy, wxx, wxy, wyy = sums.swapaxes(0, 1)
        here = wxx * sin**2 + wyy * cos**2 - 2 * wxy * sin * cos - (wy * cos - wx * sin) ** 2 / w
        before, after = np.roll(here, 1, -1), np.roll(here, -1, -1)
        lowest = (here < before) & (here <= after)
        lowest[np.arange(len(here)), here.argmin(-1)] = True
        vertex = np.nan_to_num((before - after)[lowest] / (before - 2 * here + after)[lowest]) / 2
        row, column = np.nonzero(lowest)
        found.append((problems[row], (column + vertex) * spacing, np.full(len(row), spacing)))
    problem, angle, spacings = map(np.concatenate, zip(*found, strict=True))
    return problem, angle, spacings


def _refine(s: Weighted, problem: Array, angle: Array, spacing: Array) -> tuple[Array, Array]:
    """Newton's method, with bisection whenever it would leave the bracket."""
    low, high = angle - 1.5 * spacing, angle + 1.5 * spacing
    objective = np.empty_like(angle)
    active = np.arange(len(angle))
    for _ in range(MAX_STEPS):
        at = angle[active]
        parts = [
            _objective(s, problem[active[rows]], at[rows])
            for rows in blocks(len(active), s.x.shape[-1], CACHE_CELLS)
        ]
        objective[active], slope, curvature = np.concatenate(parts, axis=1)
        low[active] = np.where(slope < 0, at, low[active])
        high[active] = np.where(slope > 0, at, high[active])
        newton = at - slope / curvature
        inside = (curvature > 0) & (low[active] <= newton) & (newton <= high[active])
        angle[active] = np.where(inside, newton, (low[active] + high[active]) / 2)
        active = active[np.abs(angle[active] - at) > np.where(inside, LAST_STEP, VERTICAL)]
        if not len(active):
            break
    return angle, objective


def _objective(s: Weighted, problem: Array, angle: Array) -> Array:
    """S = Σ e² / q and its two derivatives in θ.

    e is the centred distance y cos θ - x sin θ from the line, and q is its sampling variance.
    """
    x, y, vx, vy, c = (column[problem] for column in (s.x, s.y, s.vx, s.vy, s.c))
    sin, cos = np.sin(angle)[:, None], np.cos(angle)[:, None]
    sin2, cos2 = 2 * sin * cos, cos**2 - sin**2
    half_gap = (vy - vx) / 2
    swing = half_gap * cos2 - c * sin2  # q = (vx + vy) / 2 + swing, so q'' = -4 swing
    dq = half_gap * (-2 * sin2) - c * (2 * cos2)
    w = s.present[problem] / (vx + half_gap + swing)
    total = w.sum(-1)
    e = y * cos - x * sin
    e -= (np.vecdot(w, e) / total)[:, None]
    de = y * -sin - x * cos
    we = w * e
    g = de - we * dq
    value = np.vecdot(we, e)
    spread = np.vecdot(w * g, g) - np.vecdot(w, g) ** 2 / total
    curvature = 2 * (spread - value) + 4 * np.vecdot(we * swing, we)
    return np.stack([value, np.vecdot(we, de + g), curvature])
