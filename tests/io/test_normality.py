"""Other tools' statistics and intervals, which are not always those of a normal estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import proxyrank as pr
from proxyrank.archive import Cause


@pytest.fixture
def effects(cases):
    table = pd.read_csv(cases / "effects.csv").drop(columns="covariance")
    se = np.sqrt(table.pop("variance"))
    z = table["effect"] / se
    return table.assign(p_value=2 * stats.norm.sf(z.abs())), se


def test_ratios_are_refused_until_logs_are_taken(cases):
    with pytest.raises(pr.InputError, match=r"line 2: .* symmetric only in the log.*--log"):
        pr.read_archive(cases / "hazard_ratios.csv", "os")
    found = pr.read_archive(cases / "hazard_ratios.csv", "os", log="all")
    expected = pr.read_archive(cases / "log_hazard_ratios.csv", "os")
    np.testing.assert_allclose(found.effect, expected.effect, atol=0.02)  # two decimals were given
    np.testing.assert_allclose(found.variance, expected.variance, rtol=0.1)
    with pytest.raises(pr.InputError, match="effect of 'pfs'"):
        pr.read_archive(cases / "hazard_ratios.csv", "os", log=["os"])


def test_ratios_whose_rounded_intervals_are_symmetric(effects):
    table = effects[0].drop(columns="p_value")
    ratio = (1 + table["effect"] / 100).round(2)
    with pytest.raises(pr.InputError, match=r"lie around 1.*--log"):
        pr.read_archive(
            table.assign(effect=ratio, lower=ratio - 0.01, upper=ratio + 0.01), "profit"
        )


def test_positive_differences_are_no_ratios(effects):
    table, se = effects
    table = table.drop(columns="p_value").assign(effect=table["effect"].abs() + 3)
    table = table.assign(lower=table["effect"] - 1.96 * se, upper=table["effect"] + 1.96 * se)
    assert pr.read_archive(table.round(2), "profit").exclusions.empty


def test_tea_tastings_mixed_tests(cases):
    columns = {"effect": "effect_size"}
    archive = pr.read_archive(cases / "tea_tasting_mixed.csv", "profit", columns=columns)
    assert {line.cause for line in archive.ledger if line.metric == "mw"} == {Cause.NOT_NORMAL}
    assert archive.effect.sel(metric="mw").isnull().all()
    se = np.sqrt(archive.variance.sel(experiment="e0", metric=["profit", "boot"]))
    np.testing.assert_allclose(se, [0.80451227 / 1.15725003, (9.96825 + 4.17405) / 3.919928])


@pytest.mark.parametrize("tails", [1, 2])
def test_a_rounded_t_is_believed_and_a_chi_square_is_not(effects, tails):
    table, se = effects
    t = table["effect"] / se
    table["p_value"] = (2 * stats.t.sf(t.abs(), 8) if tails == 2 else stats.t.sf(t, 8)).round(3)
    table["statistic"] = t.mask(table["metric"] == "orders", t**2).round(4)
    archive = pr.read_archive(table, "profit")
    assert archive.effect.count("experiment").values.tolist() == [80, 80, 0, 80]


@pytest.mark.parametrize("reach", [1.645, 3.0])
def test_intervals_that_contradict_their_p_values_are_refused(effects, reach):
    table, se = effects
    table = table.assign(lower=table["effect"] - reach * se, upper=table["effect"] + reach * se)
    with pytest.raises(pr.InputError, match=r"--confidence.* Sequential intervals"):
        pr.read_archive(table, "profit")
    archive = pr.read_archive(table.assign(std_err=se), "profit")  # as spotify-confidence names it
    np.testing.assert_allclose(archive.variance.values.ravel(), se**2)


@pytest.mark.parametrize("cuped", [True, False])
def test_growthbook(tmp_path, cuped):
    """A/A tests. With CUPED, the export's spread and lift are adjusted and its means are not."""
    rng, z = np.random.default_rng(0), []
    for k in range(40):
        rows = []
        for metric in ("profit", "clicks"):
            before = rng.normal(size=(2, 500))
            after = 10 + before + rng.normal(size=(2, 500)) / 2
            used = after - cuped * before
            lift = np.diff(used.mean(1))[0] / after[0].mean()
            se = np.hypot(*stats.sem(used, axis=1)) / after[0].mean()
            z.append(lift / se)
            stated = [(0, 0, 0), (lift, lift - 1.959964 * se, lift + 1.959964 * se)]
            for i, arm in enumerate(["Control", "New"]):
                rows.append((metric, arm, 500, after[i].mean(), used[i].std(ddof=1), *stated[i]))
        names = ["metric", "variation", "users", "perUserValue", "perUserValueStdDev"]
        names += ["percentChange", "percentChangeCILower", "percentChangeCIUpper"]
        pd.DataFrame(rows, columns=names).to_csv(tmp_path / f"test-{k}.csv", index=False)
    recipe = {"arm": "variation", "effect": "percentChange"}
    archive = pr.read_archive(tmp_path, "profit", columns=recipe, control="Control")
    np.testing.assert_allclose((archive.effect / np.sqrt(archive.variance)).values.ravel(), z, 1e-6)
    means = {"arm": "variation", "count": "users", "mean": names[3], "sd": names[4]}
    if cuped:
        with pytest.raises(pr.InputError, match=r"CUPED.*effect=percentChange"):
            pr.read_archive(tmp_path, "profit", columns=means)
    else:
        assert pr.read_archive(tmp_path, "profit", columns=means).exclusions.empty
