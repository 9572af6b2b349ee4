import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.planning import early_archive
from proxyrank.report import horizon_tables
from proxyrank.sim import draw_readings


@pytest.fixture(scope="module")
def table():
    return draw_readings(40, 8, lasting=0.05, fading=0.1)


def error_correlation(archive):
    found = archive.estimates
    return np.median(found.covariance[:, 0, 1] / np.sqrt(found.variance.prod(1)))


@pytest.mark.parametrize(("habit", "at_once"), [(0, False), (0.5, False), (0, True), (0.8, True)])
@pytest.mark.parametrize("counts", [True, False])
def test_the_error_correlation_is_that_of_repeated_aa_tests(habit, at_once, counts):
    rows = draw_readings(600, 6, habit=habit, at_once=at_once).query("snapshot in (2, 6)")
    rows = rows.assign(effect=rows["mean"] - rows["control_mean"])
    rows = rows.assign(se=rows["sd"] * np.sqrt(2 / rows["count"]))
    z = (rows["effect"] / rows["se"]).to_numpy().reshape(-1, 2)
    assert z.std(0) == pytest.approx(1, abs=0.1)
    dropped = ["effect", "se"] if counts else rows.filter(regex="mean|sd|count").columns
    found = error_correlation(early_archive(rows.drop(columns=dropped), None, 2))
    assert np.arctanh(found) == pytest.approx(np.arctanh(np.corrcoef(z.T)[0, 1]), abs=0.12)


def test_a_day_takes_the_last_reading_by_then_and_the_ledger_has_the_rest(table):
    test, day = table["experiment"], table["snapshot"]
    gone = (test == "test-0") & (day == 3) | (test == "test-1") & (day > 3)
    rows = table[~(gone | (test == "test-2") & (day < 4))]
    archive = early_archive(rows, "spend", 3.5, lower_is_better=["spend"])
    lift = (table["control_mean"] - table["mean"]).to_numpy().reshape(40, 8)
    assert archive.metrics == ["spend (final)", "spend"]
    assert archive.estimates.effect[:2] == pytest.approx(
        np.array([lift[0, [7, 1]], lift[3, [7, 2]]])
    )
    assert archive.exclusions.set_index("experiment")["reason"].to_dict() == {
        "test-1": "the test had ended by day 3.5",
        "test-2": "there is no usable reading by day 3.5",
    }


def test_dates_and_a_row_for_each_arm_give_the_same_archive(table):
    start = pd.Timestamp("2025-01-13") + pd.to_timedelta(table.index // 8, "D")
    dated = table.assign(date=(start + pd.to_timedelta(table["snapshot"], "D")).astype(str))
    keys = ["experiment", "metric", "date"]
    control = dated.filter(regex="^control").rename(columns=lambda name: name[8:])
    arms = pd.concat(
        [
            dated[[*keys, "mean", "sd", "count"]].assign(arm="new"),
            dated[keys].join(control).assign(arm="control"),
        ]
    )
    found, expected = (early_archive(rows, None, 3).estimates for rows in (arms, table))
    assert found.effect == pytest.approx(expected.effect)
    assert found.covariance == pytest.approx(expected.covariance)


def test_quality_is_that_of_the_simulated_truth():
    rows = draw_readings(300, 8, lasting=0.03, fading=0.05, habit=0, at_once=True, seed=1)
    found = pr.horizon(rows, days=[1, 6])
    day, units = np.array([1, 6, 8]), rows["count"].median()
    sigma = 0.03**2 * np.outer(day, day) + 0.05**2
    truth = sigma[2] / np.sqrt(sigma[2, 2] * (np.diag(sigma) + 2 * day / units))
    assert found["quality"].values == pytest.approx(truth[:2], abs=0.08)
    assert found["final_quality"].values == pytest.approx(truth[2], abs=0.02)
    assert found.attrs["earliest"] == 6


def test_aa_tests_agree_with_themselves_and_show_no_link():
    rows = draw_readings(60, 8, at_once=True)
    assert pr.score(early_archive(rows, None, 4), "ols_r").item() > 0.8
    found = pr.horizon(rows)
    assert not found["linked"].any() and np.isnan(found.attrs["earliest"])
    assert "Cannot tell" in horizon_tables.findings(found)[0]


def test_shared_noise_is_no_link_when_only_the_later_days_have_effects():
    rows = draw_readings(150, 8, at_once=True, habit=0.5)
    last = rows["snapshot"] == 8
    se = (rows["sd"] * np.sqrt(2 / rows["count"]))[last]
    rows.loc[last, "mean"] += np.random.default_rng(0).normal(0, se.median(), 150)
    assert pr.score(early_archive(rows, None, 4), "ols_r").item() > 0.5
    found = pr.horizon(rows, days=[4])
    assert found.attrs["heterogeneity_p"] < 0.001
    assert not found["linked"].item()


@pytest.mark.parametrize(
    ("change", "day", "message"),
    [
        (lambda t: t.drop(columns="snapshot"), 3, "does not say when"),
        (lambda t: t[t["snapshot"] == 8], 3, "one reading of each test"),
        (lambda t: pd.concat([t, t[:1]]), 3, "two readings on day 1"),
        (lambda t: t.assign(count=t["count"].to_numpy()[::-1]), 3, "Give cumulative readings"),
        (lambda t: pd.concat([t, t.assign(metric="visits")]), 3, "several metrics"),
        (lambda t: t, 8, "from day 1 to day 8"),
        (lambda t: t, -1, "the day is -1"),
    ],
)
def test_bad_input(table, change, day, message):
    with pytest.raises(pr.InputError, match=message):
        pr.horizon(change(table), days=[day])


def test_a_saved_proxy_predicts_running_tests(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("proxyrank.cli.horizon.fit", lambda a, seed: pr.fit(a, draws=100, rounds=1))
    table.to_csv("daily.csv", index=False)
    new = draw_readings(30, 8, lasting=0.05, fading=0.1, seed=1)
    new[new["snapshot"] <= 6].to_csv("running.csv", index=False)

    def run(line):
        result = CliRunner().invoke(main, [*line.split(), "--format", "json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    with pytest.warns(pr.models.ConvergenceWarning):
        found = run("horizon daily.csv --day 5 --out proxy.json --plot days.svg")
    assert found["rows"][0]["linked"]
    predicted = pd.DataFrame(run("predict proxy.json running.csv --snapshot 5")["experiments"])
    final = new[new["snapshot"] == 8].eval("mean - control_mean")
    assert np.corrcoef(predicted["mean"], final)[0, 1] > 0.8
    assert {"ship", "hold"} == set(predicted["decision"])
