"""What a proxy remembers of its archive, to tell when a new experiment lies outside it."""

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


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The ranges of the archive's experiments, and their fingerprints."""

    effect: Array  # (lowest and highest, metric)
    standard_error: Array  # likewise
    distance: float  # the largest
    fingerprints: Array  # (experiment,)

    @classmethod
    def of(cls, readings: Readings, distance: Array) -> Self:
        effect, sd = (
            np.array([np.nanmin(values[:, 1:], 0), np.nanmax(values[:, 1:], 0)])
            for values in (readings.effect, readings.sd)
        )
        return cls(effect, sd, float(distance.max()), fingerprints(readings))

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

    def includes(self, readings: Readings) -> Array:
        """Which experiments were in the archive, whatever they are called now."""
        return np.isin(fingerprints(readings), self.fingerprints) & readings.seen[:, 1:].any(1)


def fingerprints(readings: Readings) -> Array:
    """Checksums in single precision, so that a round trip through text changes none."""
    cells = np.nan_to_num(np.hstack([readings.effect[:, 1:], readings.sd[:, 1:]])) + 0.0
    return np.array([zlib.crc32(row.tobytes()) for row in cells.astype("<f4")])
