"""From a table of runs to components and their floors."""

from typing import Literal

import numpy as np
import xarray as xr

from proxyrank.archive import Array
from proxyrank.errors import InputError, need_count, need_seed
from proxyrank.variance.components import (
    COMPONENTS,
    Grid,
    components,
    counting_noise,
)
from proxyrank.variance.floor import MIN_DRAWS
from proxyrank.variance.items import split_counting_noise
from proxyrank.variance.simulation import Truth, relative_floor
from proxyrank.variance.table import Runs, Source, read_runs

Items = Literal["fresh", "shared"]


def decompose(
    source: Source, *, items: Items | None = None, draws: int = 2000, seed: int = 0
) -> xr.Dataset:
    """Split the variance of a rate into construction, sampling, interaction and execution.

    Args:
        source: A file or DataFrame with `construction`, `seed`, optionally `replicate`, and either
            `successes` and `items`, or `item` and `success`, or a continuous `score`.
        items: Whether every cell drew `fresh` items, or a construction's were `shared` by its
            seeds. Counts need it; item-level rows show it.
        draws: Simulated grids behind each floor.
        seed: Fixes those draws.

    Returns:
        By `component`: the untruncated `estimate`, its `floor`, and whether it is `resolved`.
        Where counts cannot place their noise, `estimate` is a lower bound and `at_most` the upper
        one. `before_subtraction` is the plain analysis of variance. `attrs["notes"]` says what the
        grid cannot tell.
    """
    if items not in ("fresh", "shared", None):
        raise InputError(f"`items` is {items!r}. Choose 'fresh' or 'shared'.")
    need_count("draws", draws, MIN_DRAWS)
    need_seed(seed)
    runs = read_runs(source)
    binomial = _binomial_variance(runs)
    readings = _readings(runs, items, binomial)
    estimates, backgrounds = np.stack([components(grid) for grid in readings], axis=1)
    truths = [
        _truth(runs, grid, found, binomial) for grid, found in zip(readings, estimates, strict=True)
    ]
    rng = np.random.default_rng(seed)
    floor = np.full(len(COMPONENTS), np.nan)
    for c, least in enumerate(estimates.argmin(0)):
        if runs.layout.can_test(COMPONENTS[c]):
            multiple = relative_floor(runs.layout, truths[least], COMPONENTS[c], draws, rng)
            floor[c] = np.inf if np.isinf(multiple) else multiple * backgrounds[least, c]
    estimate = estimates.min(0)
    cells = ("construction", "seed")
    return xr.Dataset(
        {
            "estimate": ("component", estimate),
            "floor": ("component", floor),
            "resolved": ("component", estimate > floor),
            "at_most": ("component", estimates.max(0)),
            "before_subtraction": ("component", components(Grid(runs.layout, runs.rate)).estimate),
            "counting_noise": binomial,
            "shared_share": truths[0].shared if items != "shared" or runs.outcomes else np.nan,
            "rate": (cells, runs.layout.cell_means(runs.rate)),
            "runs": (cells, runs.layout.runs),
            **({} if runs.layout.items is None else {"items": (cells, runs.layout.items)}),
        },
        {"component": list(COMPONENTS), "construction": runs.constructions, "seed": runs.seeds},
        {"draws": draws, "notes": _notes(runs, items, estimate[-1])},
    )


def _binomial_variance(runs: Runs) -> float:
    if runs.items is None:
        return 0.0
    return float(runs.layout.cell_means(counting_noise(runs.rate, runs.items)).mean())


def _readings(runs: Runs, items: Items | None, binomial: float) -> list[Grid]:
    """The placements of counting noise that the table allows: one, or the extremes of a range."""
    grid = Grid(runs.layout, runs.rate)
    if runs.items is None:
        return [grid]
    if runs.outcomes:
        shared, flips = split_counting_noise(runs.layout, *runs.outcomes)
        shared = 0.0 if items == "fresh" else shared
        return [grid._replace(shared_noise=shared, own_noise=binomial - shared - flips)]
    if items is None:
        raise InputError(
            "counts do not show where their counting noise lands. Pass `--items fresh` if every "
            "cell drew its own items, or `--items shared` if a construction's items were used "
            "under all its seeds (in Python, `items=`). Item-level rows need neither."
        )
    fresh = grid._replace(own_noise=binomial)
    if items == "shared":
        return [grid._replace(shared_noise=binomial), fresh]
    # Items that flip between repeats are in both the binomial term and the execution variance.
    execution = np.nan_to_num(components(grid).estimate[-1])
    return [fresh, grid._replace(own_noise=max(binomial - execution, 0))]


def _truth(runs: Runs, grid: Grid, estimate: Array, binomial: float) -> Truth:
    """The world that one reading suggests, to simulate from."""
    noise = np.array([grid.shared_noise, grid.own_noise])
    shared, own = np.clip(noise / binomial, 0, 1) if binomial else (0, 0)
    variances = dict(zip(COMPONENTS, np.fmax(estimate, 0), strict=True))
    itemized = bool(runs.outcomes and grid.shared_noise)
    return Truth(runs.rate.mean(), **variances, shared=shared, own=own, itemized=itemized)


def _notes(runs: Runs, items: Items | None, execution: float) -> list[str]:
    notes = []
    counts = runs.items is not None and not runs.outcomes
    if not runs.layout.repeats:
        notes.append(
            "No cell was repeated, so execution cannot be told from interaction: the interaction "
            "row holds both. Run some cells again with everything held fixed."
        )
    elif execution == 0:
        notes.append(
            f"Every repeat agreed exactly ({runs.layout.repeats} in all): under these conditions, "
            "running again contributed nothing."
        )
    elif counts and items == "fresh":
        notes.append(
            "Repeats differ, and counts do not show how much of that is single items flipping, so "
            "interaction is a lower bound. Item-level rows would settle it."
        )
    if counts and items == "shared":
        notes.append(
            "Counts do not show how shared items split their noise between construction and "
            "interaction, so all of it is subtracted from each and both are lower bounds. "
            "Item-level rows would identify the split."
        )
    return notes
