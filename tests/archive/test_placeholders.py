from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import proxyrank as pr


@pytest.fixture
def table():
    return pd.read_csv(Path(__file__).parents[1] / "io/cases/effects.csv")


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize(
    ("column", "value"),
    [("effect", v) for v in (999999, -9999, 99, 9999.99, 1e20, 2**31 - 1, np.inf, 1234567.8, 1e300)]
    + [("variance", v) for v in (9999, 1e20, np.inf, 1e-12, -999)],
)
def test_a_placeholder_costs_its_own_cell(table, row, column, value):
    expected = pr.read_archive(table, "profit").effect.values.copy()
    expected[0, row] = np.nan
    table.loc[row, column] = value
    archive = pr.read_archive(table, "profit")
    np.testing.assert_array_equal(archive.effect, expected)
    assert [line[:2] for line in archive.ledger] == [("exp-00", table["metric"][row])]


def test_a_placeholder_that_fills_many_cells(table):
    table.loc[(table["metric"] == "visits") & (table.index < 200), "effect"] = 9999
    assert len(pr.read_archive(table).exclusions) == 50


@pytest.mark.parametrize("value", [9999, 1e20])
def test_a_placeholder_in_a_lone_new_experiment(table, value):
    table.loc[1, "effect"] = value
    assert [line[:2] for line in pr.read_archive(table[:4]).ledger] == [("exp-00", "clicks")]


def test_a_placeholder_among_arrays():
    effect = np.random.default_rng(0).normal(size=(20, 2))
    effect[4, 1] = 1e20
    names = {"metrics": ["y", "x"], "north_star": "y"}
    archive = pr.Archive.from_arrays(effect, variance=np.ones((20, 2)), **names)
    assert [line[:2] for line in archive.ledger] == [("5", "x")]


@pytest.mark.parametrize(("rows", "factor"), [([0, 1, 2, 3], 1e5), ([3], 200)])
def test_an_experiment_that_is_really_large_stays(table, rows, factor):
    table.loc[rows, "effect"] *= factor
    assert pr.read_archive(table).exclusions.empty


def test_a_row_of_nines_stays_among_effects_of_its_size(table):
    table[["variance", "covariance"]] *= 1e6
    table["effect"] = (1000 * table["effect"]).mask(table.index == 3, 999)
    assert pr.read_archive(table).exclusions.empty
