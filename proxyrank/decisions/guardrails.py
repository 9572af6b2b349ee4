"""Metrics that a launch must be shown not to harm."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from proxyrank.archive import Archive, Array, Settings
from proxyrank.decisions.matching import Recipes, read_like, signs, spellings
from proxyrank.decisions.readings import Readings
from proxyrank.errors import InputError
from proxyrank.io.naming import find_name, match_name

Guardrails = Mapping[str, float]

# Harm is ruled out by a one-sided test at 5%: by the worse end of a 90% interval.
BOUND_Z = float(ndtri(0.95))


def checked(guardrails: Guardrails | None, archive: Archive) -> dict[str, float]:
    """The margins, under the archive's names."""
    known, found = [*archive.metrics, *archive.composites], {}
    for name, margin in (guardrails or {}).items():
        if not 0 <= margin < np.inf:
            raise InputError(
                f"the guardrail on {name!r} has the margin {margin:g}. Give the largest harm to "
                "accept, as zero or a positive number in the units of that metric's effects."
            )
        found[find_name(name, known, "metric", "the archive")] = float(margin)
    return found


def merged(stored: Guardrails, given: Guardrails | None, new: Archive) -> dict[str, float]:
    """A proxy's guardrails with more added. A metric that is named again gets the new margin."""
    return dict(stored) | {
        match_name(name, stored) or name: margin for name, margin in checked(given, new).items()
    }


def worst_harm(readings: Readings) -> Array:
    """The largest harm that is not ruled out, for each metric after the north star's place."""
    return (BOUND_Z * readings.sd - readings.effect)[:, 1:]


def objections(guardrails: Guardrails, settings: Settings, recipes: Recipes, new: Archive) -> Array:
    """For each experiment, why a guardrail blocks it; empty if none does."""
    found: list[list[str]] = [[] for _ in new.experiments]
    if guardrails:
        ours = [match_name(name, settings.metrics or ()) or name for name in guardrails]
        theirs = spellings(ours, new)
        # Lower is better if either the proxy's archive or the new one was told so.
        stated = signs(settings, ours)
        direction = np.minimum(stated, signs(new.settings, (theirs.get(n, "") for n in ours)))
        readings = read_like(settings, [None, *ours], recipes, new)
        harm = worst_harm(readings.signed(np.r_[1, stated * direction]))
        margins = list(guardrails.values())
        for k, m in np.argwhere(~(harm <= margins)):
            move = "rise" if direction[m] < 0 else "fall"
            found[k].append(
                f"the guardrail {ours[m]!r} was not measured"
                if np.isnan(harm[k, m])
                else f"{ours[m]!r} may {move} by {harm[k, m]:.3g}, past the margin {margins[m]:g}"
            )
    return np.array(["; ".join(reasons) for reasons in found], str)
