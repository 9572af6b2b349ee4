"""A cell: the few replicates of one world and size that a worker scores in one go."""

from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array
from proxyrank.ranking import ESTIMATORS, Scale, score_estimates
from proxyrank.ranking.losses import every_loss
from proxyrank.sim.contestants import Contestant, scores_from
from proxyrank.sim.generator import draw, draw_estimates
from proxyrank.sim.world import World


class Cell(NamedTuple):
    """All that a worker needs. Its result depends on nothing else."""

    world: World
    size: int
    seeds: list[tuple[int, int]]
    estimators: dict[str, Contestant]
    scale: Scale
    top: int


def run_cell(cell: Cell) -> dict[str, Array]:
    """Every loss, as (estimator, replicate) or (estimator, replicate, decile)."""
    registered = {name: e for name, e in cell.estimators.items() if isinstance(e, str)}
    functions = {name: e for name, e in cell.estimators.items() if not isinstance(e, str)}
    scores: dict[str, Array] = {}
    if registered:
        estimates = draw_estimates(cell.world, cell.size, cell.seeds)
        found = score_estimates(estimates, list(registered.values()), cell.scale)
        scores |= zip(registered, found.swapaxes(0, 1), strict=True)
    if functions:
        archives = [draw(cell.world, cell.size, seed=seed).archive for seed in cell.seeds]
        for name, function in functions.items():
            scores[name] = np.array([scores_from(name, function, one) for one in archives])
    ordered = np.array([scores[name] for name in cell.estimators])
    losses = every_loss(ordered, cell.world.rho.values, cell.top)
    for row, e in enumerate(cell.estimators.values()):
        if isinstance(e, str) and ESTIMATORS[e].quantity != "correlation":
            losses["bias"][row] = losses["rmse"][row] = np.nan  # it does not estimate ρ
    return losses
