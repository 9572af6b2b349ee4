import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from proxyrank import variance
from proxyrank.cli import main
from proxyrank.errors import InputError
from proxyrank.variance.components import components
from proxyrank.variance.decomposition import _binomial_variance, _readings
from proxyrank.variance.table import read_runs


def long(**columns):
    """Arrays (construction, seed, replicate[, item]) as a table."""
    shape = np.broadcast_shapes(*map(np.shape, columns.values()))
    names = ["construction", "seed", "replicate", "item"]
    keys = dict(zip(names, np.indices(shape).reshape(len(shape), -1), strict=False))
    return pd.DataFrame(keys | {k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()})


def counts(seed=0, spread=0.08, replicates=2):
    rng = np.random.default_rng(seed)
    successes = rng.binomial(200, 0.5 + rng.normal(0, spread, (8, 1, 1)), (8, 5, 1))
    return long(successes=successes.repeat(replicates, -1), items=200)


def shared_items(rng, flip=0.0):
    """Items that are easy or hard under every seed, and no true component."""
    success = rng.random((6, 4, 1, 40)) < rng.choice([0.1, 0.9], (6, 1, 1, 40))
    return long(success=(success ^ (rng.random((6, 4, 2, 40)) < flip)).astype(int))


def test_a_balanced_grid_is_the_textbook_analysis_of_variance():
    y = np.random.default_rng(0).binomial(50, 0.4, (5, 4, 3)) / 50
    table = long(successes=np.rint(y * 50), items=50)

    def residual(*factors):
        labels = [table[list(f)].astype(str).agg("/".join, axis=1) for f in factors]
        design = np.hstack([pd.get_dummies(label).to_numpy(float) for label in labels])
        return np.sum((y.ravel() - design @ np.linalg.lstsq(design, y.ravel())[0]) ** 2)

    a, b = ("construction",), ("seed",)
    ms_a, ms_b = (residual(b) - residual(a, b)) / 4, (residual(a) - residual(a, b)) / 3
    ms_ab, ms_e = (residual(a, b) - residual(a + b)) / 12, residual(a + b) / 40
    expected = [(ms_a - ms_ab) / 12, (ms_b - ms_ab) / 15, (ms_ab - ms_e) / 3, ms_e]
    result = variance.decompose(table, items="fresh", draws=100)
    np.testing.assert_allclose(result["before_subtraction"], expected)
    subtracted = (result["before_subtraction"] - result["estimate"]).values
    np.testing.assert_allclose(subtracted, [0, 0, np.mean(y * (1 - y) / 49), 0], atol=1e-15)


def test_the_floor_of_a_score_is_the_f_tests_critical_value():
    y = np.random.default_rng(1).normal(size=(7, 5, 1))
    residual = y - y.mean(0) - y.mean(1, keepdims=True) + y.mean()
    exact = (stats.f.ppf(0.95, 6, 24) - 1) * (residual**2).sum() / 24 / 5
    result = variance.decompose(long(score=y), draws=40_000)
    assert result["floor"].sel(component="construction") == pytest.approx(exact, rel=0.04)
    assert result["floor"][2:].isnull().all() and not result["resolved"][2:].any()
    assert "cannot be told from interaction" in result.attrs["notes"][0]


@pytest.mark.parametrize("flip", [0, 0.1])
def test_item_rows_take_shared_counting_noise_out_of_construction(flip):
    rng, found, naive = np.random.default_rng(2), [], []
    for _ in range(60):
        runs = read_runs(shared_items(rng, flip))
        grid = _readings(runs, None, _binomial_variance(runs))[0]
        found.append(components(grid).estimate)
        naive.append(components(grid._replace(shared_noise=0)).estimate[0])
    error = np.abs(np.mean(found, 0) - [0, 0, 0, flip * (1 - flip) / 40])
    assert (error <= 3.5 * stats.sem(found)).all()
    assert np.mean(naive) > 6 * stats.sem(naive)


def test_counts_over_shared_items_bracket_what_item_rows_find():
    rows = shared_items(np.random.default_rng(3))
    cells = rows.groupby(["construction", "seed", "replicate"], as_index=False)["success"]
    bounds = variance.decompose(cells.agg(successes="sum", items="size"), items="shared", draws=100)
    exact = variance.decompose(rows, draws=100)["estimate"]
    assert ((bounds["estimate"] < exact) & (exact < bounds["at_most"]))[[0, 2]].all()


def test_repeats_that_agree_give_exactly_zero_and_row_order_is_nothing():
    table = counts().query("replicate == 0 or seed == 2")
    result = variance.decompose(table, items="fresh", draws=200)
    assert result["estimate"].sel(component="execution") == 0
    assert result["resolved"].values[[0, 3]].tolist() == [True, False]
    shuffled = variance.decompose(table.sample(frac=1, random_state=0), items="fresh", draws=200)
    np.testing.assert_allclose(shuffled["estimate"], result["estimate"], atol=1e-15)


def test_a_factor_that_changes_nothing_is_not_resolved_by_rounding():
    score = np.random.default_rng(4).random((9, 1, 1)) + np.zeros((1, 7, 2))
    resolved = variance.decompose(long(score=score), draws=100)["resolved"]
    assert resolved.values.tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.query("construction != 3 or seed != 1"), "construction '3' under seed '1'"),
        (lambda t: t.assign(successes=201), "row 0: `successes` is not between"),
        (lambda t: t.assign(successes=0.4), "not whole"),
        (lambda t: t.assign(successes=np.nan), "missing"),
        (lambda t: t.drop(columns="replicate"), "`replicate` column"),
        (lambda t: t.drop(columns="items"), "It needs"),
        (lambda t: t.query("seed == 0"), "at least 2 seeds"),
    ],
)
def test_bad_tables_are_refused_with_the_place(change, message):
    with pytest.raises(InputError, match=message):
        variance.decompose(change(counts()), items="fresh")


def test_a_plan_for_a_score_has_the_exact_power_and_little_to_spare():
    design = variance.plan({"construction": 0.5}, truth=variance.Truth(interaction=1))

    def power(i, j):
        df = i - 1, (i - 1) * (j - 1)
        return stats.f.sf(stats.f.ppf(0.95, *df) / (1 + 0.5 * j), *df)

    fewest = min(i * j for i in range(2, 30) for j in range(2, 30) if power(i, j) >= 0.8)
    assert power(len(design.constructions), len(design.seeds)) >= 0.8
    assert len(design.schedule) <= 1.15 * fewest


def test_a_plan_allows_for_a_target_that_is_also_large_noise():
    truth = variance.Truth(interaction=2)
    alone = variance.plan({"construction": 0.5}, truth=truth)
    both = variance.plan({"construction": 0.5, "interaction": 0.01}, truth=truth)
    assert len(both.schedule) >= 0.9 * len(alone.schedule) > 40
    with pytest.raises(InputError, match="depends on the noise"):
        variance.plan({"construction": 0.5})


def test_hopeless_targets_and_weak_designs_are_declined():
    with pytest.raises(InputError, match="no grid of up to"):
        variance.plan({"sampling": 1e-8}, items=20, max_runs=300)
    design = variance.plan({"sampling": 1e-3}, items=100)
    with pytest.raises(InputError, match="was not run"):
        variance.run(pytest.fail, replace(design, seeds=(1, 2), constructions=(1, 2)))


def test_confirmation_refuses_every_cell_that_informed_a_design(tmp_path):
    pilot = counts()
    found = variance.decompose(pilot, items="fresh", draws=100)
    variance.plan({"construction": 4e-3}, pilot=found).save(tmp_path / "design.json")
    design = variance.Design.load(tmp_path / "design.json")

    def measure(construction, seed):
        rate = 0.5 + 0.2 * (construction % 2)
        return np.random.default_rng([construction, seed]).binomial(200, rate), 200

    confirmed = variance.confirm(variance.run(measure, design), design, draws=200)
    assert confirmed["resolved"].sel(component="construction")
    for later in (design, variance.plan({"construction": 4e-3}, pilot=confirmed)):
        with pytest.raises(InputError, match="informed this design"):
            variance.confirm(pilot.astype(float).astype(str), later)


def test_the_command(tmp_path):
    path, picture = str(tmp_path / "runs.csv"), tmp_path / "components.png"
    counts(replicates=1).to_csv(path, index=False)

    def command(*arguments):
        return CliRunner().invoke(main, ["variance", path, *arguments])

    unsaid = command()
    assert unsaid.exit_code == 2 and "--items shared" in unsaid.stderr
    found = json.loads(command("--items", "fresh", "--format", "json").stdout)
    assert found["construction"]["resolved"] is True
    assert found["execution"]["estimate"] is None and found["execution"]["resolved"] is False
    shown = command("--items", "fresh", "--plot", str(picture))
    assert "unresolved" in shown.stdout and picture.read_bytes().startswith(b"\x89PNG")
    design = str(tmp_path / "design.json")
    assert command("--items", "fresh", "--target", "sampling=1e-3", "--out", design).exit_code == 0
    assert "informed this design" in command("--confirm", design).stderr
