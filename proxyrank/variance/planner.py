"""The smallest grid that resolves the components of interest."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count, islice, product
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from proxyrank.archive import Array
from proxyrank.errors import InputError, listing
from proxyrank.variance.components import COMPONENTS
from proxyrank.variance.design import POWER_DRAWS, Design
from proxyrank.variance.floor import FLOOR_LEVEL
from proxyrank.variance.simulation import Truth

REPEAT_SHARES = (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1)
MOST_RUNS = 20_000


def plan(
    targets: Mapping[str, float],
    *,
    probability: float = 0.8,
    pilot: xr.Dataset | None = None,
    truth: Truth | None = None,
    items: int | None = None,
    max_runs: int = 2500,
) -> Design:
    """Find the fewest runs that resolve every target at once, or refuse.

    Args:
        targets: The smallest variance of interest, by component.
        probability: How sure the grid must be to resolve them all.
        pilot: A result of `decompose`. It supplies `truth` and `items`, and its cells are spent.
        truth: The mean rate, the other components, and whether items are shared.
        items: Items in a cell. With neither this nor a pilot's, the measure is a continuous score.
        max_runs: The budget, repeats included.
    """
    if pilot is not None:
        truth = truth or _truth_of(pilot)
        items = items or (int(pilot["items"].median()) if "items" in pilot else None)
    _check_request(targets, probability, max_runs)
    sizes: dict[str, Any] = {name: float(size) for name, size in targets.items()}
    truth = truth or Truth()
    expected = {name: getattr(truth, name) for name in ("interaction", "execution")}
    noise = tuple((name, size) for name, size in expected.items() if size > sizes.get(name, np.inf))
    if pilot is None and items is None and not any(expected.values()):
        raise InputError(
            "a plan depends on the noise, and nothing here says how large it is. Give a pilot, or "
            "the items in a cell, or in Python a `truth` with an interaction or execution variance."
        )
    truth = replace(truth, **sizes)
    truth = replace(truth, itemized=truth.itemized or truth.shared > 0)
    _check_truth(truth, items)
    spent = () if pilot is None else _cells_behind(pilot)
    rows, columns = ({cell[i] for cell in spent} for i in (0, 1))

    # The F distribution orders the grids, and simulation has the last word. The margin covers the
    # error of the simulated floor and of the simulated power.
    grids = _grids(max_runs, need_repeats=bool({"interaction", "execution"} & set(targets)))
    approximate = np.min(
        [_approximate_power(grids, t, items, tuple(targets)) for t in truth.variants(noise)], 0
    )
    needed = probability + 2.5 * np.sqrt(probability * (1 - probability) / POWER_DRAWS)
    demand = needed = min(needed, 1)
    while (enough := approximate >= demand).any():
        best = enough.argmax()
        constructions, seeds, repeats = grids[:, best].tolist()
        labels = _unused(rows, constructions), _unused(columns, seeds)
        design = Design(*labels, repeats, items, tuple(targets), truth, probability, spent, noise)
        if (reached := design.power()) >= needed:
            return design
        shortfall = max((needed - reached) / (1 - reached), 0.02)
        demand = np.nextafter(approximate[best] + shortfall * (1 - approximate[best]), 2)
    raise InputError(
        f"no grid of up to {max_runs} runs resolves {listing(targets)} with probability "
        f"{probability:g}. Allow more runs, put more items in a cell, or aim at larger components."
    )


def _cells_behind(pilot: xr.Dataset) -> tuple[tuple[str, str], ...]:
    """The pilot's own cells, and those that its design had spent."""
    own = product(pilot["construction"].values.tolist(), pilot["seed"].values.tolist())
    return (*pilot.attrs.get("spent", ()), *own)


def _truth_of(pilot: xr.Dataset) -> Truth:
    shared = float(pilot["shared_share"])
    if np.isnan(shared):
        raise InputError(
            "counts over shared items do not show how much noise the seeds share, and the plan "
            "depends on it. Give the pilot as item-level rows."
        )
    variances = dict(zip(COMPONENTS, np.fmax(pilot["estimate"].values, 0).tolist(), strict=True))
    return Truth(float(pilot["rate"].mean()), **variances, shared=shared, own=1 - shared)


def _check_request(targets: Mapping[str, float], probability: float, max_runs: int) -> None:
    if not targets or set(targets) - set(COMPONENTS):
        raise InputError(f"the targets are {listing(targets)}. Choose from {listing(COMPONENTS)}.")
    if faulty := [name for name, size in targets.items() if not 0 < size < np.inf]:
        raise InputError(
            f"no grid resolves {listing(faulty)} at that size. Give a variance above 0."
        )
    if not 0 < probability <= 0.99:
        raise InputError(f"the probability is {probability:g}. Choose one above 0 and up to 0.99.")
    if max_runs > MOST_RUNS:
        raise InputError(f"the planner searches up to {MOST_RUNS} runs. Lower the budget.")


def _check_truth(truth: Truth, items: int | None) -> None:
    total = sum(getattr(truth, name) for name in COMPONENTS)
    if items is not None and items < 2:
        raise InputError(f"a cell of {items} items has no measurable noise. Use at least 2.")
    if items and not total < truth.rate * (1 - truth.rate):
        raise InputError(
            f"a rate of {truth.rate:g} cannot have a variance of {total:g}. Give the targets as "
            "variances on the rate scale: one percentage point is 0.0001."
        )


def _grids(max_runs: int, *, need_repeats: bool) -> Array:
    """(constructions, seeds, repeats) for every grid within the budget, fewest runs first."""
    shapes = [(i, j) for i in range(2, max_runs // 2 + 1) for j in range(2, max_runs // i + 1)]
    rows, columns = np.repeat(np.array(shapes, int).reshape(-1, 2), len(REPEAT_SHARES), axis=0).T
    repeats = np.ceil(np.tile(REPEAT_SHARES, len(shapes)) * rows * columns).astype(int)
    runs = rows * columns + repeats
    order = np.lexsort((np.abs(rows - columns), runs))
    # Repeats add to the cost and do little for construction or sampling.
    allowed = (runs <= max_runs) & ((repeats > 0) == need_repeats)
    return np.stack([rows, columns, repeats])[:, order[allowed[order]]]


def _approximate_power(
    grids: Array, truth: Truth, items: int | None, targets: tuple[str, ...]
) -> Array:
    """Each target as an F test, with Satterthwaite's degrees of freedom for its background."""
    rows, columns, repeats = grids
    binomial = truth.rate * (1 - truth.rate) / items if items else 0
    carried = truth.execution * (1 - repeats / (2 * rows * columns))
    noise = carried + truth.own * binomial
    residual, residual_df = noise + truth.interaction, (rows - 1) * (columns - 1)
    tests = {  # degrees of freedom; the background; the part of it that is noisy, and its freedom
        "construction": (
            rows - 1,
            residual / columns + truth.shared * binomial,
            residual / columns,
            residual_df,
        ),
        "sampling": (columns - 1, residual / rows, residual / rows, residual_df),
        "interaction": (residual_df, noise, carried, repeats),
    }
    chance = np.ones(len(rows))
    for name in targets:
        size = getattr(truth, name)
        if name == "execution":  # it is resolved once two counts differ: a Skellam variable
            chance *= 1 - special.i0e(2 * size * items**2) ** repeats if items else 1
            continue
        df, background, noisy, noisy_df = tests[name]
        with np.errstate(divide="ignore", invalid="ignore"):
            background_df = np.fmin(noisy_df * (background / noisy) ** 2, 1e6)
        critical = special.fdtri(df, background_df, FLOOR_LEVEL)
        chance *= special.fdtrc(df, background_df, critical * background / (background + size))
    return chance


def _unused(taken: set[str], number: int) -> tuple[int, ...]:
    return tuple(islice((label for label in count(1) if str(label) not in taken), number))
