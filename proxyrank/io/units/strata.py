"""Each treatment beside its control, compared within strata and then averaged over them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from proxyrank.archive import Array, Cause, Fault
from proxyrank.io.contrast import Arm
from proxyrank.io.units.moments import Key, Moments

FEWEST = 2  # units in each arm of a stratum, for a variance
UNPAIRED = Fault(
    f"the units of strata in which an arm has fewer than {FEWEST}", Cause.UNPAIRED_STRATUM
)


class Pairing(NamedTuple):
    """The groups to compare: a line for each stratum of each comparison, in that order."""

    treatments: list[Key]
    controls: list[Key]
    starts: Array  # each comparison's first line

    @classmethod
    def of(cls, keys: Sequence[Key], pairs: Sequence[tuple[str, str]], control: str) -> Self:
        strata: dict[str, dict[tuple[str, ...], None]] = {}
        for key in keys:
            strata.setdefault(key.experiment, {})[key.stratum] = None
        treatments = [Key(name, arm, stratum) for name, arm in pairs for stratum in strata[name]]
        counts = np.array([len(strata[name]) for name, _ in pairs])
        controls = [key._replace(arm=control) for key in treatments]
        return cls(treatments, controls, counts.cumsum() - counts)

    def total(self, values: Array) -> Array:
        """Sums over each comparison's strata."""
        return np.add.reduceat(values, self.starts)

    def arms(self, moments: Moments, fold: int = 0) -> tuple[Arm, Arm]:
        """Every comparison's treatment and control.

        With strata, an arm's mean is Σ w_s mean_s, and its covariance Σ w_s² V_s. The weight w_s is
        the stratum's share of both arms' rows, so a changed split cannot pass for an effect.
        """
        treatment, control = self._by_stratum(moments, fold)
        if len(self.starts) == len(self.treatments):
            return treatment, control
        rows = np.where(_paired(treatment, control), treatment.weight + control.weight, 0)
        counts = np.diff(self.starts, append=len(rows))
        shares = rows / np.repeat(np.maximum(self.total(rows), 1), counts, axis=0)
        return self._averaged(treatment, shares), self._averaged(control, shares)

    def unpaired(self, moments: Moments) -> Array:
        """Cells (comparison, metric) that leave out some strata's units, but not all."""
        treatment, control = self._by_stratum(moments, 0)
        paired = _paired(treatment, control)
        lost = ~paired & (treatment.units + control.units > 0)
        return (self.total(lost.astype(int)) > 0) & (self.total(paired.astype(int)) > 0)

    def _by_stratum(self, moments: Moments, fold: int) -> list[Arm]:
        return [
            moments.arm([key._replace(fold=fold) for key in keys])
            for keys in (self.treatments, self.controls)
        ]

    def _averaged(self, arm: Arm, shares: Array) -> Arm:
        used = shares > 0
        units, weight = self.total(arm.units * used), self.total(arm.weight * used)
        counts = np.diff(self.starts, append=len(shares))
        # Averaging about one stratum's mean keeps the mean of a constant exact.
        anchor = np.fmax.reduceat(np.where(used, arm.mean, np.nan), self.starts)
        excess = np.where(used, arm.mean - np.repeat(anchor, counts, axis=0), 0)
        # The scatter that gives an unstratified arm of this size the same covariance.
        scale = shares * _to_standard_error(arm.units, arm.weight)
        scale /= np.repeat(_to_standard_error(units, weight), counts, axis=0)
        scatter = self.total(arm.scatter * scale[:, :, None] * scale[:, None, :])
        return Arm(units, weight, anchor + self.total(shares * excess), scatter)


def _paired(treatment: Arm, control: Arm) -> Array:
    return np.minimum(treatment.units, control.units) >= FEWEST


def _to_standard_error(units: Array, weight: Array) -> Array:
    """The factor from the root of a scatter to the standard error of the mean."""
    units = np.maximum(units, FEWEST)
    return np.sqrt(units / (units - 1)) / np.maximum(weight, 1)
