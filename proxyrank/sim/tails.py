"""How heavy a world's tails must be for a few experiments to dominate as they do in an archive."""

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.descriptive import effective_size
from proxyrank.sim.generator import draw_parts, replicate_blocks
from proxyrank.sim.world import World

SPREADS = np.array([0, 0.7, 1.4, 2, 2.5, 3, 4])  # of log λ
REPLICATES = 128
MOST_CANDIDATES = 12


def with_effective_size(world: World, target: float) -> World:
    """Set the tail so that the median candidate of a median archive has this effective size."""
    known = np.flatnonzero(world.rho.notnull().values) + 1
    mixing = world.mixing[known[:: -(-len(known) // MOST_CANDIDATES)]]
    dealt, parts = world.with_tail(1), replicate_blocks(world, world.size, REPLICATES)
    sizes = np.concatenate([_sizes(dealt, mixing, replicates) for replicates in parts], axis=1)
    typical = np.minimum.accumulate(np.ma.median(np.ma.median(np.ma.masked_invalid(sizes), -1), 1))
    return world.with_tail(float(np.interp(-np.log(target), -np.log(typical), SPREADS)))


def _sizes(world: World, mixing: Array, replicates: range) -> Array:
    """Effective sizes (spread, replicate, candidate), with the same draws at every spread."""
    draws = draw_parts(world, None, [(replicate, REPLICATES) for replicate in replicates])
    signal, error = mixing @ draws.signal.mT, mixing @ np.nan_to_num(draws.error).mT
    error[np.abs(mixing) @ np.isnan(draws.error).mT > 0] = np.nan
    scales = (world.with_tail(spread).scales[draws.scale[:, None]] for spread in SPREADS)
    return np.array([effective_size(np.sqrt(scale) * signal + error) for scale in scales])
