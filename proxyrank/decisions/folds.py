"""Each experiment split in two: most of its units decide, and the rest say what that earned."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Archive, Array, Estimates
from proxyrank.sim.generator import sampling_errors
from proxyrank.sim.world import World

SYNTHETIC_FOLDS = 5


class Fold(NamedTuple):
    """One fold of every experiment's units, left out. The two parts have independent errors."""

    rest: Estimates  # from the other folds
    payoff: Array  # the fold's own north-star effect, (experiment,)


def leave_each_fold_out(archive: Archive, rng: np.random.Generator) -> list[Fold]:
    """From the archive's folds, or else from synthetic ones."""
    if archive.folds is None:
        return _synthetic(archive, rng)
    folds, found = archive.folds, []
    assert folds.covariance is not None
    for fold in range(len(folds.effect)):
        others = np.arange(len(folds.effect)) != fold
        covariance = folds.covariance[others].mean(0) / others.sum()
        rest = Estimates.from_covariance(folds.effect[others].mean(0), covariance, folds.weights)
        found.append(Fold(rest, folds.effect[fold, :, 0]))
    return found


def _synthetic(archive: Archive, rng: np.random.Generator) -> list[Fold]:
    """estimate + √F (z_f - z̄), with z_f ~ N(0, Ω_k), are F independent folds if Ω_k is right."""
    whole, count = archive.estimates, SYNTHETIC_FOLDS
    normals = rng.standard_normal((count, *whole.effect.shape))
    z = sampling_errors(World.of_errors(archive), np.arange(len(whole.effect)), normals)
    growth = count / (count - 1)
    rest = replace(
        whole,
        variance=growth * whole.variance,
        north_star_covariance=growth * whole.north_star_covariance,
        covariance=None if whole.covariance is None else growth * whole.covariance,
    )
    return [
        Fold(replace(rest, effect=whole.effect - step / (count - 1)), (whole.effect + step)[:, 0])
        for step in np.sqrt(count) * (z - z.mean(0))
    ]
