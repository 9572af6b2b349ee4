"""A table of runs, checked and put in the order of its grid."""

from itertools import islice, product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from proxyrank import io
from proxyrank.archive import Array
from proxyrank.errors import InputError, listing
from proxyrank.io import naming
from proxyrank.storage import StrPath
from proxyrank.variance.components import Layout

CELL = ["construction", "seed"]
RUN = [*CELL, "replicate"]
MEASURES = (("successes", "items"), ("item", "success"), ("score",))
HOLES_NAMED = 12


class Runs(NamedTuple):
    """One entry per run, in the layout's order."""

    constructions: list[str]
    seeds: list[str]
    layout: Layout
    rate: Array
    items: Array | None  # None for a continuous score
    outcomes: tuple[Array, Array, Array] | None  # run, item and success, from item-level rows


Source: TypeAlias = StrPath | pd.DataFrame | Runs


def read_runs(source: Source) -> Runs:
    """Read counts, item-level rows or scores. Every construction must be run under every seed."""
    if isinstance(source, Runs):
        return source
    table = io.read_table(source, [*RUN, *(name for names in MEASURES for name in names)])
    measure = _measure(table)
    values = _numbers(table, [name for name in measure if name != "item"])
    keys = _keys(
        table, [name for name in (*RUN, "item") if name in table and name in (*RUN, *measure)]
    )
    (row, constructions), (column, seeds) = (pd.factorize(keys[name]) for name in CELL)
    _check_grid(table, keys, list(constructions), list(seeds))
    cell = row * len(seeds) + column
    replicate = pd.factorize(keys["replicate"])[0] if "replicate" in keys else 0 * cell
    _, first, run = np.unique(
        cell * (replicate.max() + 1) + replicate, return_index=True, return_inverse=True
    )
    runs = np.bincount(cell[first]).reshape(len(constructions), len(seeds))
    labels = list(constructions), list(seeds)
    if measure == ("score",):
        return Runs(*labels, Layout(runs), values["score"][first], None, None)

    outcomes = None
    if "item" in measure:
        success = values["success"]
        _refuse(table, ~np.isin(success, (0, 1)), "`success` is not 0 or 1. Correct it.")
        outcomes = run, pd.factorize(keys["item"])[0], success
        successes, items = np.bincount(run, success)[run], np.bincount(run)[run]
    else:
        successes, items = values["successes"], values["items"]
        fractional = (successes % 1 != 0) | (items % 1 != 0)
        _refuse(table, fractional, "a count is not whole. Put a rate in a `score` column instead.")
        outside = (successes < 0) | (successes > items)
        _refuse(table, outside, "`successes` is not between 0 and `items`. Correct it.")
    _refuse(table, items < 2, "this run has under 2 items, so its noise is unknown. Add items.")
    layout = Layout(runs, np.rint(1 / Layout(runs).cell_means(1 / items[first])))
    return Runs(*labels, layout, (successes / items)[first], items[first], outcomes)


def _measure(table: pd.DataFrame) -> tuple[str, ...]:
    found = [names for names in MEASURES if set(names) <= set(table)]
    if len(found) != 1 or not set(CELL) <= set(table):
        raise InputError(
            f"{table.attrs['source']} has the columns {listing(table.attrs['header'], 12)}. "
            "It needs `construction` and `seed`, and just one of: `successes` with `items`; "
            "`item` with `success`; `score`."
        )
    return found[0]


def _keys(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    # Seed 7 is the same seed after a spreadsheet has made it 7.0.
    keys = table[names].apply(lambda labels: labels.str.replace(r"^(\d+)\.0+$", r"\1", regex=True))
    for name in names:
        keys[name] = io.labels(keys[name], naming.experiment_label)
        _refuse(table, (keys[name] == "").to_numpy(), f"`{name}` is empty. Fill it in.")
    for name in CELL:
        for alike in naming.respellings(keys[name].unique()):
            line = keys.index[keys[name] == alike[-1]][0]
            raise naming.respelling_error(alike, name, io.place(table, line))
    _refuse(
        table,
        keys.duplicated().to_numpy(),
        f"an earlier row has the same {listing(names)}. Delete one, or if it is a repeat, give it "
        "its own number in a `replicate` column.",
    )
    return keys


def _check_grid(
    table: pd.DataFrame, keys: pd.DataFrame, constructions: list[str], seeds: list[str]
) -> None:
    source = table.attrs["source"]
    if min(len(constructions), len(seeds)) < 2:
        raise InputError(
            f"{source} has a grid of {len(constructions)} × {len(seeds)}. Separating the sources "
            "takes at least 2 constructions, each under at least 2 seeds."
        )
    present = set(keys[CELL].drop_duplicates().itertuples(index=False, name=None))
    if count := len(constructions) * len(seeds) - len(present):
        holes = (cell for cell in product(constructions, seeds) if cell not in present)
        named = [f"construction {c!r} under seed {s!r}" for c, s in islice(holes, HOLES_NAMED)]
        rest = f"; and {count - HOLES_NAMED} more" if count > HOLES_NAMED else ""
        raise InputError(
            f"the grid in {source} has holes. Missing: {'; '.join(named)}{rest}. Run every "
            "construction under every seed, or remove a whole construction or seed."
        )


def _numbers(table: pd.DataFrame, columns: list[str]) -> dict[str, Array]:
    values = io.numbers(table, columns, counts=["successes", "items"])
    for name, column in values.items():
        _refuse(table, ~np.isfinite(column), f"`{name}` is missing or infinite. Fill it in.")
    return values


def _refuse(table: pd.DataFrame, faulty: Array, fault: str) -> None:
    for line in table.index[faulty][:1]:
        raise InputError(f"{io.place(table, line)}: {fault}")
