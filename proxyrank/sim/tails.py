"""How heavy a world's tails must be for a few experiments to dominate as they do in an archive."""

import numpy as np

from proxyrank.estimators.descriptive import effective_size
from proxyrank.sim.generator import draw_parts
from proxyrank.sim.world import World

SPREADS = np.linspace(0, 3, 7)
REPLICATES = 48
MOST_CANDIDATES = 24


def with_effective_size(world: World, target: float) -> World:
    """Set the tail so that the median candidate of a median archive has this effective size."""
    known = np.flatnonzero(world.rho.notnull().values) + 1
    mixing = world.mixing[known[:: -(-len(known) // MOST_CANDIDATES)]]
    tails = [world.with_tail(spread) for spread in SPREADS]
    sizes = np.empty((REPLICATES, len(tails), len(mixing)))
    for replicate in range(REPLICATES):
        draws = draw_parts(tails[0], None, [(replicate, REPLICATES)])
        effect = np.concatenate([draws.true_effect(tail) + draws.error for tail in tails])
        unmeasured = (mixing != 0) @ np.isnan(draws.error[0]).T
        sizes[replicate] = effective_size(
            np.where(unmeasured, np.nan, mixing @ np.nan_to_num(effect).mT)
        )
    typical = np.minimum.accumulate(np.ma.median(np.ma.median(np.ma.masked_invalid(sizes), -1), 0))
    return world.with_tail(float(np.interp(-np.log(target), -np.log(typical), SPREADS)))
