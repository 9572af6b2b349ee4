"""Rows that would give a wrong effect or variance if they were taken as they stand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import proxyrank as pr
from proxyrank.archive import Cause
from proxyrank.io.units.allocation import read_allocation


def summarize(rows, **options):
    return pr.summarize(rows, north_star="profit", **options)


def causes(archive):
    return {(line.experiment, line.metric): line.cause for line in archive.ledger}


def test_blanks_that_differ_between_arms(cases):
    archive = summarize(cases / "blank_revenue.csv")
    assert causes(archive) == {(k, "revenue"): Cause.UNEVEN_BLANKS for k in ("e0", "e1", "e2")}
    assert "--blank-as-zero" in archive.ledger[0].reason
    for option, effect in {"blank_as_zero": 8.39, "blank_as_missing": -5.85}.items():
        archive = summarize(cases / "blank_revenue.csv", **{option: ["revenue"]})
        assert archive.effect.sel(experiment="e0", metric="revenue") == pytest.approx(
            effect, abs=0.005
        )


def test_the_test_of_blanks_is_pearsons(units):
    rows = units[units["experiment"] == "7"]
    table = pd.crosstab(rows["arm"], rows["profit"].isna())
    chi2 = stats.chi2_contingency(table, correction=False).statistic * (1 - 1 / len(rows))
    p = summarize(units, unit="customer").data["attrition_p"].sel(experiment="7")
    assert p == pytest.approx(stats.chi2.sf(chi2, 1))


def test_blanks_by_chance_cost_nothing():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"experiment": "a", "arm": ["new"] * 100 + ["control"] * 9900})
    rows[["profit", "clicks"]] = rng.normal(size=(10_000, 2))
    rows.loc[0, "clicks"] = np.nan  # χ² is 99, and the chance 1 in 100
    assert summarize(rows).exclusions.empty
    rows = rows.assign(store=rows.index // 50, arm=np.where(rows.index < 5000, "new", "control"))
    rows.loc[:149, "clicks"] = np.nan  # three whole stores
    assert summarize(rows, cluster="store").exclusions.empty


def test_where_many_experiments_fail_the_smaller_ones_go_too():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"experiment": np.repeat(range(20), [4000] * 5 + [200] * 15)})
    treated = rng.random(len(rows)) < 0.5
    rows = rows.assign(arm=np.where(treated, "new", "control"), profit=rng.normal(size=len(rows)))
    rows["revenue"] = np.where(
        rng.random(len(rows)) < 0.3 + 0.12 * treated, rng.random(len(rows)), np.nan
    )
    assert summarize(rows).effect.count("experiment").values.tolist() == [20, 0]


def test_an_immature_north_star_is_called_that(units):
    units.loc[units["experiment"] == "7", "profit"] = np.nan
    archive = summarize(units, unit="customer")
    assert causes(archive) == {("7", "profit"): Cause.IMMATURE}
    assert "immature" in archive.ledger[0].reason
    assert not archive.invalid


@pytest.mark.parametrize("plan", ["allocation.csv", {"control": 1, "b": 1, "c": 1}])
def test_an_empty_arm_fails_the_sample_ratio(cases, plan):
    allocation = read_allocation(cases / plan) if isinstance(plan, str) else plan
    (line,) = summarize(cases / "empty_arm.csv", allocation=allocation).invalid
    assert (line.experiment, line.cause) == ("e0", Cause.SAMPLE_RATIO)
    assert f"p = {stats.chisquare([40, 40, 0]).pvalue:.1g}" in line.reason


@pytest.mark.parametrize("allocation", ["equal", {"control": 0.5, "test": 0.5}, None])
def test_stray_rows_do_not_cost_their_experiment(cases, allocation):
    archive = summarize(cases / "stray_arm.csv", allocation=allocation)
    assert archive.experiments == ["e0", "e1", "e2"]
    assert archive.data["treatment_units"][0] == 39
    assert archive.exclusions["reason"].tolist() == ["rows in the stray arm 'off': 2"]
    assert not archive.invalid


def test_a_cap_of_zero_is_named(cases):
    archive = summarize(cases / "rare_buyers.csv", winsorize={"revenue": 0.99})
    assert set(causes(archive).values()) == {Cause.CAPPED_FLAT}
    assert "cap of 0" in archive.ledger[0].reason


@pytest.mark.parametrize("order", ["shuffled", "by arm"])
@pytest.mark.parametrize("name", ["{}", "c-{}"])
def test_repeated_units_are_found_without_a_unit(units, small_batches, order, name):
    visits = pd.concat([units] * 3, ignore_index=True).sample(frac=1, random_state=0)
    visits["customer"] = visits["customer"].map(name.format)
    visits.iloc[:10, 1] = "new"  # a few leak into both arms
    with pytest.raises(pr.InputError, match="--cluster customer"):
        summarize(visits.sort_values("arm") if order == "by arm" else visits, metrics=["orders"])


def test_columns_that_describe_the_treatment_are_no_units(units):
    treated, rng = units["arm"] == "new", np.random.default_rng(1)
    units["dose"], units["banner"] = 5 * treated, np.where(treated, units.index % 20, None)
    units["widget_clicks"] = treated * rng.integers(30, size=len(units))
    units["cents"] = rng.integers(10**4, size=len(units))
    assert len(summarize(units.sort_values("arm")).experiments) == 5


def test_row_numbers_are_no_candidates(cases):
    assert summarize(cases / "pandas_index.csv").candidates == ["orders", "visits"]


@pytest.fixture
def ramped():
    """No true effects. The treatment's share rises from 10% to 50% as profit rises by 1.5."""
    rng, n = np.random.default_rng(0), 200 * 1000
    late = rng.random(n) < 0.5
    rows = pd.DataFrame({"experiment": np.arange(n) // 1000, "customer": range(n)})
    rows["arm"] = np.where(rng.random(n) < np.where(late, 0.5, 0.1), "new", "control")
    rows["week"] = np.where(late, "2026-01-12", "2026-01-05")
    rows["profit"] = 5 + 1.5 * late + rng.normal(size=n)
    rows["orders"] = pd.Series(3 + late + rng.normal(size=n)).where(rng.random(n) > 0.4 * late)
    return rows


@pytest.mark.parametrize("options", [{}, {"relative": True, "ratios": {"r": ("profit", "orders")}}])
def test_strata_remove_the_bias_of_a_changed_split(ramped, options):
    pooled = summarize(ramped, unit="customer", **options)
    assert (pooled.effect / np.sqrt(pooled.variance))[:, 0].mean() > 5
    archive = summarize(ramped, unit="customer", strata=["week"], **options)
    for estimates in (archive.estimates, archive.folds[0]):
        z = estimates.effect / np.sqrt(estimates.variance)
        assert np.isnan(z).sum() <= 2  # blanks differ by week, and not by arm within one
        np.testing.assert_allclose(np.nanmean(z, axis=0), 0, atol=0.22)
        np.testing.assert_allclose(np.nanstd(z, axis=0), 1, atol=0.15)


def test_strata_give_the_post_stratified_estimate(ramped):
    rows = ramped[:1000]
    by = rows.groupby(["arm", "week"])["profit"]
    share = rows["week"].value_counts(normalize=True)
    lone = rows[:3].assign(week="2026-01-19", arm="new", customer=[-1, -2, -3])
    archive = summarize(pd.concat([rows, lone]), unit="customer", strata="week")
    assert archive.effect[0, 0] == pytest.approx(share @ (by.mean()["new"] - by.mean()["control"]))
    assert archive.variance[0, 0] == pytest.approx(share**2 @ (by.sem() ** 2).groupby("week").sum())
    assert set(causes(archive).values()) == {Cause.UNPAIRED_STRATUM}


def test_a_date_shows_a_changed_split_unasked(ramped):
    rows = ramped[:2000].rename(columns={"week": "date"})
    rows.loc[1000:, "arm"] = np.resize(["control", "new"], 1000)
    archive = summarize(rows, unit="customer")
    assert archive.experiments == ["1"]
    assert [(line.experiment, line.cause) for line in archive.invalid] == [
        ("0", Cause.CHANGED_SPLIT)
    ]
    assert summarize(rows, unit="customer", strata=["date"]).experiments == ["0", "1"]


def test_the_degrees_of_freedom_are_welchs(ramped):
    rows = ramped[:1000].drop(columns="orders")
    rows = rows.assign(profit=rows["profit"] * np.where(rows["arm"] == "new", 3, 1))
    control, new = (values for _, values in rows.groupby("arm")["profit"])
    estimates = summarize(rows, unit="customer").estimates
    assert estimates.degrees_of_freedom == pytest.approx(
        stats.ttest_ind(new, control, equal_var=False).df
    )
    assert estimates.control_share == pytest.approx(control.sem() ** 2 / estimates.variance[0, 0])
