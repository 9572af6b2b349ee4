"""How often the instrument's verdict is right, and how often it claims something from nothing.

Run: python benchmarks/diagnostics_calibration.py [ARCHIVES]

The judges' independent generator, `judges/worlds.py`, is used beside `paper_world`.
"""

import sys
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from judges import worlds

from proxyrank import Archive, diagnostics, sim
from proxyrank.progress import progress_bar
from proxyrank.sim.covariances import root_of


def verdicts(label, make, count):
    found, resolved = Counter(), 0
    for seed in progress_bar(range(count), label=label):
        archive = make(seed)
        found[diagnostics.instrument(archive, null_draws=100, seed=seed)["verdict"].values[0]] += 1
        resolved += diagnostics.north_star(archive, seed=seed)["resolved"].values[1]
    shares = ", ".join(f"{verdict} {n / count:.1%}" for verdict, n in found.most_common())
    print(f"{label}: {shares}; north star resolved {resolved / count:.1%}", flush=True)


def own(world, size, seed):
    return sim.draw(world, size, seed=seed).archive


def independent(alignment, seed):
    """Its 14 base metrics and their composites, split into halves by effect ± N(0, Ω_k)."""
    world = worlds.World(reliability=0.95, alignment=alignment)
    drawn, base = worlds.draw(world, seed), world.base_metrics + 1
    weights = worlds.structure(world, np.random.default_rng(seed))[2][base:, 1:]
    effect, covariance = drawn.effect[:, :base], drawn.covariance[:, :base, :base]
    names = [f"m{i}" for i in range(drawn.effect.shape[1])]
    z = np.random.default_rng([seed, 1]).standard_normal(effect.shape)
    z = np.einsum("kij,kj->ki", root_of(covariance), z)
    archive = Archive.from_arrays(effect, covariance, metrics=names[:base], north_star="m0")
    archive = archive.with_folds([effect + z, effect - z], [2 * covariance] * 2)
    return archive.with_composites(pd.DataFrame(weights, names[base:], names[1:base]))


def main(count=200):
    count, world = int(count), sim.paper_world()
    print(f"{count} simulated archives a line")
    for alignment in (0.8, -0.95):
        make = partial(independent, alignment)
        verdicts(f"independent generator, reliability 0.95, alignment {alignment}", make, count)
    for alignment in (0.8, -0.85):
        make = partial(own, world.with_reliability(0.95).with_alignment(alignment), 262)
        verdicts(f"paper_world, reliability 0.95, alignment {alignment}", make, count)
    verdicts("paper_world", partial(own, world, 262), count)
    for size in (262, 40, 10):
        make = partial(own, world.without_effects(), size)
        verdicts(f"zero effects, {size} experiments", make, count)

    null = diagnostics.zero_effects(own(world, 262, 0), draws=10_000)
    clean, contaminated = null["reward"].values
    print(
        f"zero-effect reward, median candidate: same sample {np.median(contaminated):.3f} against "
        f"2.338 × obs_corr = {null['expected'].median():.3f}; held out {np.median(clean):+.3f}; "
        f"Monte Carlo error {null['error'].median():.3f}; largest departures "
        f"{np.abs(contaminated - null['expected'].values).max():.3f} and {np.abs(clean).max():.3f}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
