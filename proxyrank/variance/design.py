"""A grid that is yet to be run: what it should resolve, and which cells were spent choosing it."""

import json
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank import storage
from proxyrank.errors import InputError, listing
from proxyrank.progress import progress_bar
from proxyrank.variance.components import Layout
from proxyrank.variance.decomposition import Items, decompose
from proxyrank.variance.simulation import Truth, power
from proxyrank.variance.table import Source, read_runs

POWER_DRAWS = 4000


@dataclass(frozen=True)
class Design:
    """A crossed grid, the components that it must resolve, and the world that it assumes.

    `plan` makes one. `truth` holds each target at its smallest size of interest. `items` is the
    count per cell, or None for a continuous score. `spent` holds the (construction, seed) cells
    that informed the design. `noise` holds any target that is expected to be larger than that, and
    so to hide the others more; the probability holds at either size.
    """

    constructions: tuple[int, ...]
    seeds: tuple[int, ...]
    repeats: int
    items: int | None
    targets: tuple[str, ...]
    truth: Truth
    probability: float = 0.8
    spent: tuple[tuple[str, str], ...] = ()
    noise: tuple[tuple[str, float], ...] = ()

    @property
    def layout(self) -> Layout:
        """Repeats go along the diagonals, to reach as many constructions and seeds as they can."""
        runs = np.ones((len(self.constructions), len(self.seeds)), dtype=int)
        lap, row = np.divmod(np.arange(self.repeats), len(runs))
        np.add.at(runs, (row, (row + lap) % len(self.seeds)), 1)
        return Layout(runs, None if self.items is None else np.full(runs.shape, self.items))

    @property
    def schedule(self) -> pd.DataFrame:
        """Every run to make: `construction`, `seed`, `replicate`."""
        layout = self.layout
        row, column = np.divmod(layout.cell, len(self.seeds))
        return pd.DataFrame(
            {
                "construction": np.take(self.constructions, row),
                "seed": np.take(self.seeds, column),
                "replicate": np.arange(len(row)) - layout.first_run[layout.cell] + 1,
            }
        )

    def power(self) -> float:
        """The simulated probability of resolving every target at once."""
        crossed = min(len(self.constructions), len(self.seeds)) >= 2
        if not (crossed and all(map(self.layout.can_test, self.targets))):
            return 0.0
        rng, truths = np.random.default_rng(0), self.truth.variants(self.noise)
        return min(power(self.layout, truth, self.targets, POWER_DRAWS, rng) for truth in truths)

    def save(self, path: storage.StrPath) -> None:
        """Write the design as JSON."""
        with storage.atomic(path) as scratch:
            scratch.write_text(json.dumps(storage.stamp("design") | asdict(self)), "utf-8")

    @classmethod
    def load(cls, path: storage.StrPath) -> Self:
        """Open what `save` wrote."""
        saved = storage.load_json(path, "design")
        try:
            lists = {name: tuple(saved[name]) for name in ("constructions", "seeds", "targets")}
            saved |= lists | {"truth": Truth(**saved["truth"])}
            saved |= {name: tuple((a, b) for a, b in saved[name]) for name in ("spent", "noise")}
            return cls(**{field.name: saved[field.name] for field in fields(cls)})
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole design. Plan it again.") from error


def run(
    measure: Callable[[int, int], Any], design: Design, *, executor: Executor | None = None
) -> pd.DataFrame:
    """Call `measure(construction, seed)` for every run of a design that can resolve its targets.

    `measure` returns a number if the design has no items; `(successes, items)` if they are fresh;
    and a list of outcomes, in the same order for every seed, if they are shared. The result is a
    table for `confirm`.
    """
    if (reached := design.power()) < design.probability:
        raise InputError(
            f"this design resolves {listing(design.targets)} with probability {reached:.2f}, short "
            f"of its stated {design.probability:g}, so it was not run: its likely result is a "
            "zero that means nothing. Use `plan` to find a grid that is large enough."
        )
    schedule = design.schedule
    _refuse_spent(design, [str(c) for c in design.constructions], [str(s) for s in design.seeds])
    calls = (executor.map if executor else map)(
        measure, schedule["construction"].tolist(), schedule["seed"].tolist()
    )
    results = [
        _as_columns(r, design) for r in progress_bar(calls, label="runs", total=len(schedule))
    ]
    table = schedule.join(pd.DataFrame(results))
    return table.explode(["item", "success"], ignore_index=True) if "item" in table else table


def confirm(
    source: Source, design: Design, *, items: Items | None = None, draws: int = 2000, seed: int = 0
) -> xr.Dataset:
    """`decompose` a table, provided that none of its cells informed the design.

    Counts are read as the design planned them, unless `items` says otherwise.
    """
    runs = read_runs(source)
    _refuse_spent(design, runs.constructions, runs.seeds)
    if items is None and design.items and not runs.outcomes:
        items = "shared" if design.truth.itemized else "fresh"
    result = decompose(runs, items=items, draws=draws, seed=seed)
    planned = (len(design.constructions), len(design.seeds), design.repeats, design.items or 0)
    typical_items = 0 if runs.items is None else np.median(runs.items)
    if np.less((*runs.layout.runs.shape, runs.layout.repeats, typical_items), planned).any():
        result.attrs["notes"].append(
            "The grid is smaller than the design, so the design's probability does not hold."
        )
    return result.assign_attrs(spent=design.spent)


def _refuse_spent(design: Design, constructions: list[str], seeds: list[str]) -> None:
    rows, columns = set(constructions), set(seeds)
    if reused := [f"{c}/{s}" for c, s in design.spent if c in rows and s in columns]:
        raise InputError(
            f"cells {listing(reused)} (construction/seed) informed this design, so they cannot "
            "confirm it. Run the design's own constructions and seeds."
        )


def _as_columns(result: Any, design: Design) -> dict[str, Any]:
    if design.items is None:
        return {"score": result}
    if design.truth.itemized:
        if np.ndim(result) == 1 and np.isin(result, (0, 1)).all() and len(result) >= design.items:
            return {"item": range(len(result)), "success": np.asarray(result, dtype=int)}
        expected = f"a list of at least {design.items} outcomes, each 0 or 1"
    elif np.shape(result) == (2,):
        return {"successes": result[0], "items": result[1]}
    else:
        expected = "(successes, items)"
    raise InputError(f"the function returned {result!r:.60}. For this design, return {expected}.")
