"""Whether the share of blanks differs between arms.

If it does, the treatment decides who has a value, and the means of those who do are not comparable.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from proxyrank.archive import Array, Cause, Fault
from proxyrank.errors import listing
from proxyrank.io.units.allocation import THRESHOLD
from proxyrank.io.units.moments import Key, Moments
from proxyrank.io.units.strata import Pairing

_REMEDY = (
    "if a blank means zero, add `--blank-as-zero`; if the metric is meant only for the units that "
    "have it, add `--blank-as-missing`"
)
UNEVEN = Fault(f"the share of blanks differs between the arms; {_REMEDY}", Cause.UNEVEN_BLANKS)
UNEVEN_OVERALL = Fault(
    f"this metric's share of blanks differs between arms across the experiments; {_REMEDY}",
    Cause.UNEVEN_BLANKS,
)
MANY = 0.1  # of the experiments in which the metric has blanks
FEWEST_EXPECTED = 5  # rows of each kind in each arm, for the χ² approximation


class Blanks(NamedTuple):
    """Arrays (comparison, term)."""

    gap: Array  # the treatment's share of blank rows, less the control's
    p: Array
    chi2: Array  # NaN where the counts are too small for it

    @property
    def uneven(self) -> Array:
        return self.p < THRESHOLD

    def uneven_overall(self, parents: Array) -> Array:
        """Cells of metrics in which many experiments fail, and the rest do together.

        Each of the rest is then biased too, though too small to show it alone. A few failures say
        less: a whole site's values may be lost by accident.
        """
        firsts = np.unique(parents, return_index=True)[1]  # arms on one control are not independent
        rest = np.where(self.uneven, np.nan, self.chi2)[firsts]
        counts = np.isfinite(rest).sum(axis=0)
        fails = (counts > 0) & (chdtrc(np.maximum(counts, 1), np.nansum(rest, axis=0)) < THRESHOLD)
        fails &= self.uneven.sum(axis=0) >= MANY * (self.gap != 0).sum(axis=0)
        return fails & (self.gap != 0) & ~self.uneven


def compare_blanks(moments: Moments, pairing: Pairing, clustered: bool) -> Blanks:
    """The Cochran–Mantel–Haenszel test over strata, with a permutation variance for clusters."""
    treatment, control = (
        _sums(moments, keys, clustered) for keys in (pairing.treatments, pairing.controls)
    )
    units, rows, filled, rows_squared, products, filled_squared = treatment + control
    share = filled / np.maximum(rows, 1)
    scatter = filled_squared - 2 * share * products + share**2 * rows_squared
    excess = pairing.total(share * treatment[1] - treatment[2])  # the treatment's extra blanks
    mixing = treatment[0] * control[0] / np.maximum(units * (units - 1), 1)
    variance = pairing.total(mixing * scatter)
    varies = variance > 1e-9
    chi2 = np.where(varies, excess**2 / np.where(varies, variance, 1), 0)
    p = chdtrc(1, chi2)

    balance = pairing.total(treatment[1] * control[1] / np.maximum(rows, 1))
    gap = np.where(varies, excess / np.maximum(balance, 1e-9), 0)
    treated, all_rows, all_filled = (pairing.total(sums) for sums in (treatment[1], rows, filled))
    rarer = np.minimum(all_filled, all_rows - all_filled)
    few = rarer * np.minimum(treated, all_rows - treated) < FEWEST_EXPECTED * all_rows
    if (doubtful := few & (p < THRESHOLD)).any():
        from scipy.stats import hypergeom  # slow to load, and seldom needed

        exact = hypergeom(all_rows[doubtful], all_filled[doubtful], treated[doubtful])
        seen = pairing.total(treatment[2])[doubtful]
        p[doubtful] = np.clip(2 * np.minimum(exact.cdf(seen), exact.sf(seen - 1)), p[doubtful], 1)
    return Blanks(gap, p, np.where(few, np.nan, chi2))


def finding(gap: Array, p: Array, names: list[str]) -> str:
    """In words, for the north star."""
    lost = f"no gap between arms at p < {THRESHOLD}"
    if flagged := np.compress(p < THRESHOLD, names).tolist():
        lost = f"arms differ at p < {THRESHOLD} in {listing(flagged)}, whose effects may be biased"
    largest = 100 * np.fmax.reduce(np.abs(gap), initial=0)
    return (
        f"Attrition on the north star: {lost}; the largest gap is {largest:.2g} percentage points."
    )


def _sums(moments: Moments, keys: list[Key], clustered: bool) -> Array:
    """Over a group's units, each with r rows, w of them filled: Σ 1, r, w, r², r w and w²."""
    index = moments.find(keys)
    units, filled = moments.size[index, None], moments.weight[index]
    sums = (units, units, filled, units, filled, filled)
    if clustered:  # every row has the last metric
        squares = np.diagonal(moments.weight_products, axis1=1, axis2=2)[index]
        products = moments.weight_products[index, -1]
        sums = (units, filled[:, -1:], filled, squares[:, -1:], products, squares)
    return np.stack(np.broadcast_arrays(*sums)) * (index >= 0)[:, None]
