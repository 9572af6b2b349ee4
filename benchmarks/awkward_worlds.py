"""Simulated archives that break the hierarchical models' assumptions, one at a time.

True effects are loadings × independent shocks, so the true correlations are known whatever the
shocks' shape. No world has the models' single effect scale with Student-t tails, except by choice.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Shocks = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def shared_tails(rng, shape):
    return rng.standard_normal(shape) * np.exp(0.8 * rng.standard_normal((shape[0], 1)) - 0.64)


def mostly_zero(rng, shape):
    return rng.standard_normal(shape) * (rng.random((shape[0], 1)) < 0.2) / np.sqrt(0.2)


def separate_tails(rng, shape):
    return rng.standard_t(3, shape) / np.sqrt(3)


def skewed(rng, shape):
    return (rng.gamma(0.7, size=shape) - 0.2) / np.sqrt(0.7)


def one_lever(rng, shape):
    """Each experiment pulls a fifth of the levers."""
    return rng.standard_normal(shape) * (rng.random(shape) < 0.2) / np.sqrt(0.2)


@dataclass(frozen=True)
class World:
    shocks: Shocks = shared_tails
    experiments: int = 250
    base: int = 12
    composites: int = 36
    reliability: float = 0.15
    alignment: float = 0.7  # how alike the loadings of true effects and of errors are
    chain: bool = False  # metrics form a funnel, in place of sharing factors
    drivers: int = 0  # if not zero, the north star follows this many candidates, not the factors
    common: float = 0.8  # the strength of the factors in true effects
    flipped: float = 0.0  # the share of candidates that point the other way
    missing: float = 0.0  # the share of cells lost at random
    late: float = 0.0  # the share of metrics absent from the first 60% of experiments
    wobble: float = 0.0  # how much each experiment's error loadings differ
    small_and_bold: float = 0.0  # true effects grow as this power of the standard error


WORLDS = {
    "lognormal scales": World(),
    "80% null experiments": World(shocks=mostly_zero),
    "separate tails": World(shocks=separate_tails),
    "skewed, mean above zero": World(shocks=skewed),
    "few levers each": World(shocks=one_lever),
    "funnel": World(chain=True, composites=0, base=20),
    "two drivers": World(drivers=2, base=24, composites=0),
    "nearly independent": World(drivers=4, common=0.2),
    "flipped signs": World(flipped=0.4),
    "flipped, unrelated errors": World(flipped=0.4, alignment=0.0, composites=0, base=30),
    "30% missing cells": World(missing=0.3),
    "late metrics": World(late=0.4),
    "each its own covariance": World(wobble=0.5),
    "small tests, large effects": World(small_and_bold=0.7),
    "six candidates": World(base=6, composites=0),
}


def draw(world: World, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Effects, their covariances and the true ρ, in mixed units. Metric 0 is the north star."""
    rng = np.random.default_rng(seed)
    count, size = world.experiments, world.base + 1
    true, error = _loadings(world, rng)
    ratio = np.r_[world.reliability / (1 - world.reliability), rng.lognormal(2, 1.2, world.base)]
    true *= np.sqrt(ratio)[:, None]

    se = rng.lognormal(0, 0.7, count)
    se /= np.sqrt(np.mean(se**2))
    boldness = se**world.small_and_bold / np.sqrt(np.mean(se ** (2 * world.small_and_bold)))
    own = error * (1 + world.wobble * rng.standard_normal((count, *error.shape)))
    own *= (se[:, None] * rng.lognormal(0, 0.15, (count, size)))[..., None]
    effect = boldness[:, None] * world.shocks(rng, (count, true.shape[1])) @ true.T
    effect += np.matvec(own, rng.standard_normal((count, error.shape[1])))

    members = rng.random((world.composites, world.base)).argsort(1) < rng.integers(
        2, 6, (world.composites, 1)
    )
    weights = np.vstack([np.eye(size), np.pad(np.unique(members, axis=0), ((0, 0), (1, 0)))])
    absent = np.r_[False, rng.random(world.base) < world.late]
    lost = np.outer(np.arange(count) < 0.6 * count, weights @ absent > 0)
    lost |= rng.random(lost.shape) < world.missing
    sign = np.r_[1, np.where(rng.random(len(weights) - 1) < world.flipped, -1, 1)]
    weights = weights * (sign * rng.lognormal(0, 3, len(weights)))[:, None]

    true, own = weights @ true, weights @ own
    true /= np.linalg.norm(true, axis=1, keepdims=True)
    return np.where(lost, np.nan, effect @ weights.T), own @ own.mT, true[1:] @ true[0]


def _loadings(world: World, rng: np.random.Generator) -> list[np.ndarray]:
    size = world.base + 1
    if world.chain:
        both = [_funnel(rng.uniform(*link, size)) for link in ((0.75, 0.98), (0.3, 0.8))]
        both[1] = both[1][
            np.r_[0, 1 + np.argsort(np.arange(size - 1) + rng.normal(0, 5, size - 1))]
        ]
    else:
        first, second = rng.standard_normal((2, size, 4))
        alike = world.alignment * first + np.sqrt(1 - world.alignment**2) * second
        common = np.array([1.0, 0, 0, 0])
        both = [
            np.hstack([strength * (factors + 1.2 * common), np.eye(size)])
            for strength, factors in ((world.common, first), (0.45, alike))
        ]
    if world.drivers:
        both[0][0] = both[0][1 : 1 + world.drivers].sum(0) + both[0][0] * (
            np.arange(both[0].shape[1]) == 4
        )
    return [matrix / np.linalg.norm(matrix, axis=1, keepdims=True) for matrix in both]


def _funnel(links: np.ndarray) -> np.ndarray:
    """Loadings under which each metric is correlated with the next by its link."""
    position = np.cumsum(-np.log(links))
    return np.linalg.cholesky(np.exp(-np.abs(position - position[:, None])))
