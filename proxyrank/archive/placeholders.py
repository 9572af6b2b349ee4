"""Numbers such as 9999 that stand for "no value", told apart from effects that are really large."""

import numpy as np

from proxyrank.archive.estimates import Array

_NINES = [10.0**digits - 10.0**-places for digits in range(2, 16) for places in range(5)]
_POWERS = [float(f"1e{power}") for power in range(6, 40)]
_LARGEST_INTEGERS = [2.0**bits - less for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1)]
USUAL_CODES = np.array([round(code, 4) for code in (*_NINES, *_POWERS, *_LARGEST_INTEGERS)])
TINY_CODES = np.array([float(f"1e-{power}") for power in range(6, 40)])  # in place of zero
OVERFLOW = 1e38  # about the largest 32-bit float, which some engines write for infinity

FAR = 10  # times the distance from the median within which nine in ten other values lie
ABSURD = 1000  # the same, and standard errors, for a number that is no usual code


def among(values: Array, groups: Array, *, spreads: bool = False) -> Array:
    """Which values are a usual code for "missing", and lie far from the rest of their group.

    For `spreads`, so is a round number that is many orders of magnitude below the rest.
    """
    size = np.abs(values)
    coded = np.isin(size, USUAL_CODES) | (spreads & np.isin(values, TINY_CODES))
    found = size > OVERFLOW
    for group in np.unique(groups[coded]):
        suspects = coded & (groups == group)
        rest = values[~coded & (size <= OVERFLOW) & (groups == group)]
        if not len(rest):  # with nothing to compare, only a long row of nines is telling
            found |= suspects & (size >= 999) & ~np.isin(size, _POWERS + _LARGEST_INTEGERS)
            continue
        centre = np.median(rest)
        reach = max(np.quantile(np.abs(rest - centre), 0.9), abs(centre) / 2)
        found |= suspects & (size > 1) & (np.abs(values - centre) > FAR * reach)
        found |= suspects & (size < 1) & (size * ABSURD < rest.min())
    return found


def among_effects(effect: Array, variance: Array) -> Array:
    """Cells (experiment, metric) whose effect or variance is a placeholder.

    An effect that is no usual code counts only if it is absurdly large and its experiment's other
    metrics are ordinary: a really large experiment moves several.
    """
    metric = np.broadcast_to(np.arange(effect.shape[1]), effect.shape)
    variance = np.where(np.isnan(effect), np.nan, variance)
    found = among(effect, metric) | among(variance, metric, spreads=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        size, se = np.where(found, np.nan, np.abs(effect)), np.sqrt(variance)
        extreme = (size > ABSURD * se) & (se > 0)
        if not extreme.any():
            return found
        found |= extreme & np.isin(size, USUAL_CODES)  # even with no others to compare
        ordered = np.sort(size + se, axis=0)  # missing cells go last
        counts = np.isfinite(ordered).sum(axis=0)
        usual = ordered[(0.9 * np.maximum(counts - 1, 0)).astype(int), np.arange(len(counts))]
        alone = (size > FAR * usual).sum(axis=1, keepdims=True) == 1
    return found | (extreme & alone & (size > ABSURD * usual))
