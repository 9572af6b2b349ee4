"""Unit-level rows drawn from a world."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import mean_of_known
from proxyrank.errors import InputError
from proxyrank.sim.generator import Draws, Seed, draw_parts, labelled_truth, sampling_errors, stream
from proxyrank.sim.world import World


class SimulatedUnits(NamedTuple):
    """Simulated unit-level rows and their truth."""

    rows: pd.DataFrame  # experiment, arm (control or treatment), unit, and a column per metric
    rho: xr.DataArray
    true_effect: xr.DataArray


def draw_units(
    world: World, size: int | None = None, *, units: int = 1000, seed: Seed = 0
) -> SimulatedUnits:
    """Simulate one Gaussian row per unit, with `units` per arm in a median experiment.

    Arm sizes follow the templates' precision, and units vary as much as gives each experiment its
    Ω_k. Summarize the rows, then add `world.weights` for the composites.
    """
    if units < 2:
        raise InputError(f"`units` is {units}. An arm needs at least 2.")
    draws = Draws(*(part[0] for part in draw_parts(world, size, [seed])))
    truth = labelled_truth(world, draws)
    variance = world.templates.variance
    noise = mean_of_known(variance / mean_of_known(variance, 0), 1)
    sizes = np.fmax(units * np.nanmedian(noise) / noise[draws.template], 2).round().astype(int)
    rng, tables = stream(seed, "unit"), []
    for name, template, n, effect in zip(
        truth["experiment"].values, draws.template, sizes, draws.true_effect(world), strict=True
    ):
        z = rng.standard_normal((2 * n, len(world.metrics)))
        treated = np.arange(2 * n) % 2
        values = np.sqrt(n / 2) * sampling_errors(world, template, z) + treated[:, None] * effect
        labels = {"experiment": name, "arm": np.array(["control", "treatment"])[treated]}
        tables.append(pd.DataFrame(labels | dict(zip(world.metrics, values.T, strict=True))))
    rows = pd.concat(tables, ignore_index=True)
    rows.insert(2, "unit", rows.index)
    return SimulatedUnits(rows, world.rho, truth)
