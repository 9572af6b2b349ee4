"""NUTS on `bivariate`, for a group of candidates at a time.

Candidates are independent, yet in one run they share the step size of the hardest. In groups, the
time grows only as the number of candidates.
"""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from proxyrank.archive import Array
from proxyrank.models.bivariate.likelihood import Data
from proxyrank.models.bivariate.model import model
from proxyrank.models.convergence import convergence
from proxyrank.models.nuts import Draws
from proxyrank.models.priors import Priors
from proxyrank.models.sampler import Sampler
from proxyrank.models.sampling import sample
from proxyrank.progress import progress_bar

LARGEST_GROUP = 100

# How the groups' records make one. Any other entry is their sum.
_JOINED: dict[str, Any] = {"acceptance_rate": np.mean, "diverging": np.any, "step_size": np.min}


def draw(data: Data, priors: Priors, sampler: Sampler) -> Draws:
    """Draws for every candidate, each group run until its ρ has mixed."""
    count = len(data.x)
    groups = -(-count // LARGEST_GROUP)
    if groups == 1:
        return _run(data, priors, sampler, thin=False)
    # The last group is filled up from the first, so that one compiled model serves them all.
    members = np.resize(np.arange(count), (groups, -(-count // groups)))
    seeds = np.random.SeedSequence(sampler.seed).generate_state(groups).tolist()
    runs = []
    for group in progress_bar(range(groups), label="Sampling", show=sampler.progress):
        own = jax.tree.map(itemgetter(members[group]), data)
        runs.append(
            _run(own, priors, replace(sampler, seed=seeds[group], progress=False), thin=True)
        )
    sites, stats = zip(*runs, strict=True)
    return Draws(
        jax.tree.map(lambda *parts: np.concatenate(parts, -1)[..., :count], *sites),
        {name: _JOINED.get(name, np.sum)([s[name] for s in stats], axis=0) for name in stats[0]},
    )


def floors(data: Data) -> Array:
    """(Σ 1 / v_k²)^-¼ for x and y: about the smallest σ that the errors would not hide."""
    return np.sum(np.stack([data.vx, data.vy]) ** -2, axis=-1) ** -0.25


def _run(data: Data, priors: Priors, sampler: Sampler, *, thin: bool) -> Draws:
    """One run. If `thin`, further rounds are thinned to the length of one, as groups must match."""

    def kept(draws: Draws) -> Draws:
        diverging = draws.stats["diverging"]
        every = diverging.shape[1] // sampler.draws if thin else 1
        sites, stats = jax.tree.map(lambda values: values[:, ::every], draws)
        return Draws(
            sites, stats | {"diverging": diverging.reshape(len(diverging), -1, every).any(-1)}
        )

    def mixed(draws: Draws) -> bool:
        return convergence([kept(draws).sites["rho"]]).mixed

    floor_x, floor_y = floors(data)
    start = {"sd_x_position": np.arcsinh(0.5 / floor_x), "sd_y_position": np.arcsinh(0.5 / floor_y)}
    args = data, floor_x, floor_y, priors
    return kept(sample(model, args, sampler, start=start, blocks=len(data.x), mixed=mixed))
