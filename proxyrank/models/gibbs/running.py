"""Running the chains until they pass a test of convergence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array
from proxyrank.models.gibbs.chains import Chains
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.hierarchical.population import correlations
from proxyrank.models.priors import Priors
from proxyrank.models.sampler import Sampler
from proxyrank.progress import progress_bar

Sites = dict[str, Array]

# A short run goes on until the Monte Carlo error of the mean of ρ is this share of its posterior
# standard deviation. That adds about 2% to the squared error of a score.
SHORT_ERROR = 0.14
BATCHES = 8


class Run(NamedTuple):
    """Draws (chain, draw, ...), and the mean and standard deviation of each τ_k."""

    sites: Sites
    true_effect: Array
    true_effect_sd: Array


def run(
    data: Data,
    priors: Priors,
    sampler: Sampler,
    converged: Callable[[Array], bool],
    *,
    chains: int | None = None,
    pointwise: bool = False,
    start: Callable[[Data, Priors, int, np.random.Generator], Chains] = Chains,
) -> Run:
    """Each round doubles the chains' length and keeps every other draw, so memory stays the same.

    Args:
        converged: A test of the draws of the population covariance.
        chains: In place of the sampler's.
        pointwise: Also record the distribution of each north-star reading given the candidates'.
    """
    state = start(data, priors, chains or sampler.chains, np.random.default_rng(sampler.seed))
    kept: list[Sites] = []
    moments, recorded = np.zeros((2, *data.effect.shape)), 0
    with progress_bar(label="Sampling", total=0, show=sampler.progress) as bar:
        for _ in range(sampler.warmup):
            state.sweep(tuning=True)
        for every in 2 ** np.arange(sampler.rounds):
            kept = kept[(len(kept) + 1) % 2 :: 2]
            bar.total += (sampler.draws - len(kept)) * every
            while len(kept) < sampler.draws:
                for _ in range(every):
                    state.sweep()
                kept.append(state.sites() | (state.north_star_readings() if pointwise else {}))
                moments += np.stack([state.true, state.true**2]).sum(1)
                recorded += len(state.true)
                bar.update(every)
            sites = {name: np.stack([draw[name] for draw in kept], 1) for name in kept[0]}
            if converged(sites["covariance"]):
                break
    mean, square = moments / recorded
    return Run(sites, mean, np.sqrt(np.maximum(square - mean**2, 0)))


def base_correlations(covariance: Array) -> Array:
    """ρ of the base metrics."""
    return correlations(covariance, np.eye(covariance.shape[-1] - 1))


def short_run(
    data: Data,
    priors: Priors | None,
    converged: Callable[[Array], bool] | None = None,
    *,
    seed: int = 0,
    draws: int = 0,
) -> Run:
    """One chain, long enough for a mean, or for so many `draws`."""
    # With variances only, a chain trades true for sampling-error correlation so slowly that it
    # takes several chains to see whether it has finished.
    chains, warmup, least = (4, 100, 160) if data.unknown == len(data.root[0]) else (1, 24, 80)
    draws = max(least, -(-draws // chains))
    sampler = Sampler(warmup=warmup, draws=draws, seed=seed, progress=False)
    return run(data, priors or Priors(), sampler, converged or precise_enough, chains=chains)


def precise_enough(covariance: Array, share: float = SHORT_ERROR) -> bool:
    """The test of a short run, by the method of batch means, pooled over the base metrics."""
    rho = np.concatenate(base_correlations(covariance))
    batches = np.array([batch.mean(0) for batch in np.array_split(rho, BATCHES)])
    return bool(np.mean(batches.var(0, ddof=1) / rho.var(0)) / BATCHES <= share**2)
