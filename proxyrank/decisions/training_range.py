"""What a proxy remembers of its archive, to tell if an experiment is in it, or lies outside it."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from proxyrank.archive import Array
from proxyrank.decisions.readings import Readings
from proxyrank.errors import listing

# How many times smaller or larger than any in the archive a standard error may be.
ERROR_SLACK = 2
# This many times takes a hundredth of any test's units, or a hundredfold. Other units are likelier.
OTHER_UNITS = 10
# In standard errors. Rounding or a few late rows move a test's reading by less than this, and
# between different tests the median gap is at least 0.95.
SAME_TESTS = 0.3


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The ranges of the archive's experiments."""

    effect: Array  # (lowest and highest, metric)
    standard_error: Array  # likewise
    distance: float  # the largest

    @classmethod
    def of(cls, readings: Readings, distance: Array) -> Self:
        effect, sd = (
            np.array([np.nanmin(values[:, 1:], 0), np.nanmax(values[:, 1:], 0)])
            for values in (readings.effect, readings.sd)
        )
        return cls(effect, sd, float(distance.max()))

    def departures(self, readings: Readings, distance: Array, metrics: Array) -> Array:
        """For each experiment, how it lies outside the archive; empty if it does not."""
        x, sd = readings.effect[:, 1:], readings.sd[:, 1:]
        low, high = self.standard_error * [[1 / ERROR_SLACK], [ERROR_SLACK]]
        # The mildest comes first, and a graver one replaces it.
        unusual = distance > self.distance * (1 + 1e-9)
        found = np.where(unusual, "an unusual combination of effects", "").astype(object)
        for kind, cells in {
            "effect": (x < self.effect[0]) | (x > self.effect[1]),
            "standard error": (sd < low) | (sd > high),
        }.items():
            for k in np.flatnonzero(cells.any(1)):
                found[k] = f"{kind} of {listing(metrics[cells[k]], 2)}"
        return found.astype(str)

    def in_other_units(self, readings: Readings) -> Array:
        """Cells (experiment, metric) that seem not to be on the archive's scale."""
        (low, high), sd = self.standard_error, readings.sd[:, 1:]
        return (sd < low / OTHER_UNITS) | (sd > high * OTHER_UNITS)


@dataclass(frozen=True, eq=False)
class TrainingTests:
    """The experiments whose north star helped to choose a proxy."""

    fingerprints: Array  # (experiment,)
    composite: dict[str, float]  # each one's reading, by name

    @classmethod
    def of(cls, names: list[str], readings: Readings, composite: Readings) -> Self:
        used, values = readings.seen[:, 0], composite.effect[:, 1]
        named = np.flatnonzero(used & np.isfinite(values))
        return cls(_fingerprints(readings)[used], {names[k]: float(values[k]) for k in named})

    def includes(self, names: list[str], readings: Readings, composite: Readings) -> Array:
        """Which of some experiments these are: by their numbers, or else by their names.

        Names alone prove nothing, since two archives may number their tests alike.
        """
        same = np.isin(_fingerprints(readings), self.fingerprints) & readings.seen[:, 1:].any(1)
        before = np.array([self.composite.get(name, np.nan) for name in names])
        gap = np.abs(composite.effect[:, 1] - before) / composite.sd[:, 1]
        named = np.isfinite(gap)
        if named.any() and np.median(gap[named]) < SAME_TESTS:
            return same | np.isfinite(before)
        return same


def _fingerprints(readings: Readings) -> Array:
    """Checksums in single precision, so that a round trip through text changes none."""
    cells = np.nan_to_num(np.hstack([readings.effect[:, 1:], readings.sd[:, 1:]])) + 0.0
    return np.array([zlib.crc32(row.tobytes()) for row in cells.astype("<f4")])
