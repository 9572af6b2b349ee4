"""The rule that decides whether an archive can rank its candidates at all."""

from typing import TypedDict

import numpy as np
from scipy.special import ndtr, ndtri

from proxyrank.archive import Array

# The posterior probability that some candidate's ρ has the sign of its mean. The prior already
# draws many candidates toward each other, so their number needs no further allowance.
LEAST_CERTAINTY = 0.9975


class Verdict(TypedDict):
    """Whether the archive can rank, the reason in a sentence, and the figures behind it."""

    can_rank: bool
    reason: str
    evidence: dict[str, float]


NO_OVERLAP = Verdict(
    can_rank=False,
    reason="No candidate was measured beside the north star in enough experiments.",
    evidence={},
)


def clearest_link(rho: Array) -> float:
    """The most standard deviations by which a candidate's atanh ρ lies from zero, over its draws.

    A normal approximation, since a short chain has too few draws to count a tail of 1 in 400.
    """
    z = np.arctanh(np.clip(rho.reshape(-1, rho.shape[-1]), -1 + 1e-12, 1 - 1e-12))
    return float(np.nanmax(np.abs(z.mean(0)) / np.maximum(z.std(0), 1e-12)))


def needed_link(fits: int = 1) -> float:
    """The least `clearest_link` that ranks. Separate fits share the chance of a false one."""
    return float(-ndtri((1 - LEAST_CERTAINTY) / fits))


def verdict_of(rho: Array, fits: int = 1) -> Verdict:
    """An archive can rank if it settles the sign of some candidate's ρ."""
    found, needed = clearest_link(rho), needed_link(fits)
    certainty, least = float(ndtr(found)), float(ndtr(needed))
    digits = 2 + int(np.log10(fits) + 0.7)
    shown = f"{np.floor(certainty * 10 ** (2 + digits)) / 10**digits:g}%"
    if found >= needed:
        reason = (
            "The candidates' true effects move with the north star's: for the clearest of them, "
            f"the direction of the link is {'over 99.9%' if certainty > 0.999 else shown} certain."
        )
    else:
        reason = (
            "Whether any candidate's true effects move with the north star's is unresolved. For "
            f"the clearest of them the direction of the link is {shown} certain, and a ranking "
            f"needs {least:.{digits}%}."
        )
    evidence = {"certainty": certainty, "least_certainty": least, "z": found, "least_z": needed}
    return Verdict(can_rank=found >= needed, reason=reason, evidence=evidence)
