"""Archives drawn from a world.

Every random quantity has its own stream, read in the order of the experiments. So one seed gives
common random numbers: a larger archive extends a smaller one, and a changed world reuses the draws.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array, Estimates
from proxyrank.errors import InputError, need_seed
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks
from proxyrank.sim.world import World

Seed = int | Sequence[int]

BLOCK_CELLS = 8 * MEMORY_CELLS

# For the look of a real archive, and for splits by period and domain. Neither affects the effects.
FIRST_DATE, DAYS_APART = np.datetime64("2022-01-03"), np.timedelta64(4, "D")
DOMAINS, DOMAIN_SHARES = ("discovery", "checkout"), (0.7, 0.3)


class Simulated(NamedTuple):
    """A simulated archive and its truth."""

    archive: Archive
    rho: xr.DataArray  # true-effect correlations with the north star, (candidate,)
    true_effect: xr.DataArray  # (experiment, metric), composites included


class Draws(NamedTuple):
    """The random parts of an archive."""

    template: Array  # (experiment,)
    scale: Array  # (experiment,), a position in `World.scales`
    signal: Array  # (experiment, metric), ~ N(0, Σ)
    error: Array  # (experiment, metric), ~ N(0, Ω_k); NaN where unmeasured

    def true_effect(self, world: World) -> Array:
        return np.asarray(world.mean + np.sqrt(world.scales[self.scale, None]) * self.signal)

    def estimates(self, world: World) -> Estimates:
        effect = self.true_effect(world) + self.error
        return replace(world.templates.take(self.template), effect=effect)


def draw(world: World, size: int | None = None, *, seed: Seed = 0, folds: int = 2) -> Simulated:
    """Simulate an archive of `size` experiments, with exact Ω_k, dates and domains.

    It has `folds` folds if that is two or more and the world knows whole covariance matrices.
    """
    draws = draw_parts(world, size, [seed])
    draws = Draws(*(part[0] for part in draws))
    found, true_effect = draws.estimates(world), labelled_truth(world, draws)
    count, whole = len(found.effect), found.covariance is not None
    archive = Archive.from_arrays(
        found.effect,
        found.covariance if whole else found.north_star_covariance,
        variance=None if whole else found.variance,
        metrics=world.metrics,
        north_star=world.metrics[0],
        experiments=true_effect["experiment"].values.tolist(),
        attributes={
            "date": (FIRST_DATE + DAYS_APART * np.arange(count)).astype("datetime64[ns]"),
            "domain": stream(seed, "domain").choice(DOMAINS, count, p=DOMAIN_SHARES),
        },
        settings={"covariance_source": "simulated"},
    )
    if found.covariance is not None and folds > 1:
        # Deviations that sum to zero leave the folds independent, each with error folds × Ω_k.
        z = stream(seed, "fold").standard_normal((count, folds, len(world.metrics)))
        deviation = (z - z.mean(1, keepdims=True)) @ world.error_roots[draws.template].mT
        effect = found.effect + np.sqrt(folds) * deviation.swapaxes(0, 1)
        covariance = np.broadcast_to(folds * found.covariance, (folds, *found.covariance.shape))
        archive = archive.with_folds(effect, covariance)
    if world.composites:
        archive = archive.with_composites(world.weights)
    return Simulated(archive, world.rho, true_effect)


def draw_estimates(world: World, size: int | None, seeds: Sequence[Seed]) -> Estimates:
    """The numbers that `draw` gives for each seed, along a batch axis, without labels or folds."""
    return draw_parts(world, size, seeds).estimates(world)


def replicate_blocks(world: World, size: int, replicates: int, most: int = 50) -> list[range]:
    """Replicates in blocks of at most `most`, each small enough to draw and score at once."""
    cells = size * max(len(world.metrics) ** 2, 8 * len(world.candidates))
    rows = blocks(replicates, max(cells, BLOCK_CELLS // most), BLOCK_CELLS)
    return [range(replicates)[part] for part in rows]


def draw_parts(world: World, size: int | None, seeds: Sequence[Seed]) -> Draws:
    """The random parts of one archive per seed, along a batch axis."""
    size = world.size if size is None else size
    if size < 1:
        raise InputError(f"an archive cannot have {size} experiments. Ask for at least one.")
    shape = (size, len(world.metrics))

    def uniforms(name: str, *shape: int) -> Array:
        return np.array([stream(seed, name).random(shape) for seed in seeds])

    def normals(name: str) -> Array:
        return np.array([stream(seed, name).standard_normal(shape) for seed in seeds])

    template = (uniforms("template", size) * len(world.templates.effect)).astype(int)
    # The λ are dealt like cards. Drawn with replacement, the few large ones that hold most of the
    # signal would be absent from many archives, and the typical archive weaker than its world.
    decks = uniforms("scale", -(-size // len(world.scales)), len(world.scales))
    scale = decks.argsort(-1).reshape(len(seeds), -1)[:, :size]
    signal = normals("signal") @ world.effect_root.T
    error = sampling_errors(world, template, normals("error"))
    return Draws(template, scale, signal, error)


def sampling_errors(world: World, template: Array, z: Array) -> Array:
    """Turn standard normals (..., metric) into sampling errors."""
    t = world.templates
    unmeasured = 0 * t.effect[template]
    if t.covariance is not None:
        return np.asarray((world.error_roots[template] @ z[..., None])[..., 0] + unmeasured)
    sd = np.sqrt(t.variance)
    r = (t.north_star_covariance / sd / sd[:, :1])[:, 1:]
    r = np.where(np.isnan(r), np.nan_to_num(world.error_correlation), r).clip(-1, 1)[template]
    x = r * z[..., :1] + np.sqrt(1 - r**2) * (z[..., 1:] @ world.residual_root.T)
    return np.asarray(np.concatenate([z[..., :1], x], -1) * sd[template] + unmeasured)


def stream(seed: Seed, name: str) -> np.random.Generator:
    """The seed's random numbers for one named quantity."""
    need_seed(int(np.min(seed)))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))


def labelled_truth(world: World, draws: Draws) -> xr.DataArray:
    """One archive's true effects (experiment, metric), composites included."""
    names = [f"exp-{k + 1:03d}" for k in range(len(draws.template))]
    coords = {"experiment": names, "metric": world.labels}
    return xr.DataArray(draws.true_effect(world) @ world.mixing.T, coords, name="true_effect")
