"""Effects and covariances from unit-level rows, against independent computations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import proxyrank as pr


def summarize(rows, **options):
    return pr.summarize(rows, **{"north_star": "profit", "unit": "customer"} | options)


def arms_of(rows, experiment="007"):
    rows = rows[rows["experiment"] == experiment]
    return rows[rows["arm"] == "new"], rows[rows["arm"] == "control"]


def covariance_of_means(arm):
    centred = (arm - arm.mean()).fillna(0)
    scale = np.sqrt(arm.count() * (arm.count() - 1))
    return centred.T @ centred / np.outer(scale, scale)


def test_complete_metrics_give_welch(units):
    rows = units.dropna()
    archive, (new, control) = summarize(rows), arms_of(rows)
    new, control = new[archive.metrics], control[archive.metrics]
    np.testing.assert_allclose(archive.effect.sel(experiment="007"), new.mean() - control.mean())
    expected = new.cov() / len(new) + control.cov() / len(control)
    np.testing.assert_allclose(archive.data["covariance"].sel(experiment="007"), expected)


def test_with_gaps_each_covariance_is_that_of_the_means_computed(units, small_batches):
    archive = summarize(units)
    new, control = (arm[archive.metrics] for arm in arms_of(units))
    np.testing.assert_allclose(archive.effect.sel(experiment="007"), new.mean() - control.mean())
    expected = covariance_of_means(new) + covariance_of_means(control)
    np.testing.assert_allclose(archive.data["covariance"].sel(experiment="007"), expected)


def test_star_equals_plain_pandas(shared):
    pupils = pd.read_csv(shared / "data/star.csv")
    metrics = ["g3tmathss", *pupils.columns[5:35]]
    archive = pr.summarize(
        shared / "data/star.csv",
        "gkschid",
        "small",
        0,
        "g3tmathss",
        "stdntid",
        metrics,
        blank_as_missing="all",
    )
    assert archive.effect.sel(metric="g3tmathss").count() == 73
    for school, rows in pupils.groupby("gkschid"):
        small, regular = (rows.loc[rows["small"] == arm, metrics] for arm in (1, 0))
        n1, n0 = small.count(), regular.count()
        fewest = np.minimum(n1, n0)
        centred = pd.concat([small - small.mean(), regular - regular.mean()]).fillna(0)
        scales = [(n * (n1 + n0 - 2)).where(fewest >= 4) ** -0.5 for n in (n1, n0)]
        pooled = centred.T @ centred * sum(np.outer(scale, scale) for scale in scales)
        welch = small.var() / n1 + regular.var() / n0
        found = archive.data.sel(experiment=str(school))
        usable = (fewest >= 4) & (np.diag(pooled) > 0)
        np.testing.assert_allclose(
            found["effect"], (small.mean() - regular.mean()).where(usable), atol=1e-10
        )
        variance = welch.where(fewest >= 30, np.diag(pooled)).where(usable)
        np.testing.assert_allclose(found["variance"], variance)
        own = covariance_of_means(small) + covariance_of_means(regular)
        base = own if (fewest >= 30).any() else pooled
        rescale = np.sqrt(variance / np.diag(base))
        np.testing.assert_allclose(
            found["covariance"], base * np.outer(rescale, rescale), atol=1e-10
        )
        correlation = np.nan_to_num(found["covariance"] / np.sqrt(np.outer(variance, variance)))
        assert np.linalg.eigvalsh(correlation)[0] > -1e-10


def test_small_arms_give_student(units):
    rows = units.dropna().groupby(["experiment", "arm"]).head(9).iloc[5:]
    archive, (new, control) = summarize(rows), arms_of(rows)
    t = (archive.effect / np.sqrt(archive.variance)).sel(experiment="007", metric="profit")
    assert t == pytest.approx(stats.ttest_ind(new["profit"], control["profit"]).statistic)


def test_every_arm_is_compared_with_the_shared_control(units):
    units.loc[(units["experiment"] == "7") & (units["customer"] % 3 == 0), "arm"] = "newer"
    archive = summarize(units)
    assert archive.experiments == ["007", "12e3", "7/new", "7/newer", "NA", "null"]
    assert archive.parents.tolist() == [0, 1, 2, 2, 3, 4]
    means = units[units["experiment"] == "7"].groupby("arm")["orders"].mean()
    effect = archive.effect.sel(experiment="7/newer", metric="orders")
    assert effect == pytest.approx(means["newer"] - means["control"])


def test_a_ratio_follows_the_delta_method(units):
    archive = summarize(units, ratios={"orders/visit": ("orders", "visits")})
    ratios, variance = [], 0
    for arm in arms_of(units.dropna(subset="visits")):
        a, b = arm["orders"].mean(), arm["visits"].mean()
        gradient = np.array([1 / b, -a / b**2])
        variance += gradient @ arm[["orders", "visits"]].cov() @ gradient / len(arm)
        ratios.append(a / b)
    cell = {"experiment": "007", "metric": "orders/visit"}
    assert archive.effect.sel(cell) == pytest.approx(ratios[0] - ratios[1])
    assert archive.variance.sel(cell) == pytest.approx(variance)


def test_a_loss_that_halves_is_an_improvement(units):
    noise = units.groupby(["experiment", "arm"])["orders"].transform(lambda x: x - x.mean())
    units["profit"] = np.where(units["arm"] == "new", -5, -10) + noise
    units["visits"] = noise + 0.01
    archive, (new, control) = summarize(units, relative=True), arms_of(units)
    cell = {"experiment": "007", "metric": "profit"}
    assert archive.effect.sel(cell) == pytest.approx(0.5)
    variance = new["profit"].sem() ** 2 / 10**2 + control["profit"].sem() ** 2 * 5**2 / 10**4
    assert archive.variance.sel(cell) == pytest.approx(variance)
    assert archive.effect.sel(metric="visits").isnull().all()
    assert archive.exclusions["reason"].str.contains("relative lift is undefined").sum() == 5


def test_cuped_in_small_arms_is_the_analysis_of_covariance(units):
    rows = units.dropna().groupby(["experiment", "arm"]).head(20)
    archive = summarize(rows, covariates={"profit": "visits"})
    assert archive.candidates == ["orders"]
    rows = rows[rows["experiment"] == "007"]
    design = np.column_stack([rows["arm"] == "new", rows["visits"], np.ones(len(rows))])
    beta, (squares,), *_ = np.linalg.lstsq(design, rows["profit"])
    variance = squares / (len(rows) - 3) * np.linalg.inv(design.T @ design)[0, 0]
    cell = {"experiment": "007", "metric": "profit"}
    assert archive.effect.sel(cell) == pytest.approx(beta[0])
    assert archive.variance.sel(cell) == pytest.approx(variance)


def test_clusters_give_the_sandwich_variance(units, small_batches):
    units["store"] = units["arm"] + (units["customer"] % 50).astype(str)
    units["fee"] = 0.1
    archive = summarize(units, cluster="store")
    means, variance = [], 0
    for arm in arms_of(units.dropna(subset="profit")):
        totals = (arm["profit"] - arm["profit"].mean()).groupby(arm["store"]).sum()
        variance += len(totals) / (len(totals) - 1) * (totals**2).sum() / len(arm) ** 2
        means.append(arm["profit"].mean())
    cell = {"experiment": "007", "metric": "profit"}
    assert archive.effect.sel(cell) == pytest.approx(means[0] - means[1])
    assert archive.variance.sel(cell) == pytest.approx(variance)
    assert archive.effect.sel(metric="fee").isnull().all()


def test_clusters_of_one_row_are_units(units, small_batches, assert_same):
    assert_same(summarize(units, unit=None, cluster="customer"), summarize(units))


def test_winsorising_uses_one_cap_for_all_arms(units, small_batches, assert_same):
    def cap(values):
        known = values.dropna()
        lowest, highest = (s * np.quantile(s * known, 0.9, method="inverted_cdf") for s in (-1, 1))
        return values.clip(lowest, highest)

    by_hand = units.assign(profit=units.groupby("experiment")["profit"].transform(cap))
    assert_same(summarize(units, winsorize={"profit": (0.1, 0.9)}), summarize(by_hand))
    caps = summarize(units, winsorize={"profit": 0.9}).settings["caps"]["profit"]["7"]
    assert caps[0] == units.loc[units["experiment"] == "7", "profit"].min()


def test_lower_is_better_is_the_negated_metric(units, assert_same):
    negated = units.assign(orders=-units["orders"])
    assert_same(summarize(units, lower_is_better=["orders"]), summarize(negated))


def test_values_near_a_billion_keep_their_variance(units, small_batches):
    shifted = summarize(units.assign(profit=units["profit"] + 1e9))
    np.testing.assert_allclose(
        shifted.data["covariance"], summarize(units).data["covariance"], 1e-5
    )


def test_what_cannot_be_used_is_named_in_the_ledger(units, small_batches, tmp_path):
    experiment, treated = units["experiment"], units["arm"] == "new"
    units.loc[experiment == "7", "orders"] = 0.1
    units.loc[units.index[experiment == "12e3"][0], "visits"] = np.inf
    units.loc[units.index[(experiment == "NA") & treated][3:], "arm"] = None
    units.loc[experiment == "null", "arm"] = "new"
    summarize(units.assign(note="text")).save(tmp_path / "a.nc")
    archive = pr.read_archive(tmp_path / "a.nc")
    assert archive.experiments == ["007", "12e3", "7"]
    assert archive.effect.count() == 7
    assert set(map(tuple, archive.exclusions.to_numpy())) == {
        ("", "note", "the column is not numeric"),
        ("7", "orders", "the sampling variance is zero: the metric is constant"),
        ("12e3", "visits", "a unit's value is infinite"),
        ("NA", "", f"rows that name no arm: {units['arm'].isna().sum()}"),
        ("NA", "", "an arm has fewer than 4 units with this metric"),
        ("null", "", "there is no control arm 'control'"),
    }


def test_a_chance_tie_with_the_north_star_is_left_out(units):
    units["copy"] = -2 * units["profit"]
    units["orders"] = units["orders"].mask(units["experiment"] == "7", units["copy"])
    ledger = summarize(units).exclusions
    assert ledger[["experiment", "metric"]].to_numpy().tolist() == [["7", "orders"]]


def test_sample_ratio_is_checked_only_against_a_plan(units):
    units = units[(units["experiment"] != "7") | (units["arm"] == "new") | (units.index % 2 == 0)]
    unchecked = summarize(units)
    assert "not checked" in unchecked.settings["integrity"][0]
    assert unchecked.data["sample_ratio_p"].isnull().all()
    checked = summarize(units, allocation="equal")
    assert "7" not in checked.experiments
    assert checked.exclusions["reason"].item().startswith("sample-ratio mismatch")
    p = stats.chisquare([len(arm) for arm in arms_of(units)]).pvalue
    assert checked.data["sample_ratio_p"].sel(experiment="007") == pytest.approx(p)
    planned = summarize(units, allocation={"7": {"control": 1, "new": 2}})
    assert "0 of 1 experiments failed" in planned.settings["integrity"][0]


@pytest.mark.parametrize("role", ["unit", "cluster"])
def test_differential_attrition_is_flagged(units, role):
    lost = (units["experiment"] == "7") & (units["arm"] == "new") & (units.index % 2 == 0)
    units.loc[lost, "profit"] = np.nan
    archive = summarize(units, **{role: "customer"})
    new, control = (arm["profit"].isna().mean() for arm in arms_of(units, "7"))
    assert archive.data["attrition_gap"].sel(experiment="7") == pytest.approx(new - control)
    assert "arms differ at p < 0.001 in '7'," in archive.settings["integrity"][1]


def test_the_filter_on_large_effects(units):
    by_arm = units.groupby(["arm", "experiment"])[["profit", "orders", "visits"]]
    size = (by_arm.mean().loc["new"] - by_arm.mean().loc["control"]) / by_arm.std().loc["control"]
    assert 0 < (size.abs() > 0.1).sum(axis=None) < size.size
    kept = summarize(units, max_effect=0.1).effect.to_pandas().reindex(size.index).notna()
    np.testing.assert_array_equal(kept, size.abs() <= 0.1)


def test_attributes_are_carried(units, small_batches, tmp_path):
    units["Date"] = pd.Timestamp("2026-03-31 09:00") + pd.to_timedelta(units.index, "min")
    units["domain"] = np.where(units["experiment"] == "7", "search", "checkout")
    units.to_csv(tmp_path / "units.csv", index=False)
    for source in (units, tmp_path / "units.csv"):
        summarize(source).save(tmp_path / "a.nc")
        data = pr.read_archive(tmp_path / "a.nc").data.sel(experiment="7")
        assert (data["date"], data["domain"]) == (np.datetime64("2026-03-31"), "search")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"north_star": "proft"}, "'proft' is not among the metrics. Choose one of 'profit'"),
        ({"arm": "group"}, "no column 'group'. Name the arm's column"),
        ({"control": "A"}, "no arm 'A'. Name the control among 'control', 'new'"),
        ({"metrics": ["clicks"]}, "no metric 'clicks'"),
        ({"folds": 0}, "from 1 to 100"),
        ({"winsorize": {"profit": 99}}, "quantile such as 0.99"),
        ({"allocation": {"control": 0.5}}, "arm 'new' of experiment '007' no positive share"),
        ({"covariates": {"profit": "profit"}}, "cannot be the covariate"),
        ({"attributes": ["orders"]}, "values of 'orders'"),
        ({"cluster": "orders"}, "is in both arms"),
        ({"min_units": 500}, "no experiment is left.*fewer than 500 units"),
    ],
)
def test_bad_options_name_the_remedy(units, options, message):
    with pytest.raises(pr.InputError, match=message):
        summarize(units, **options)


def test_a_duplicated_unit_is_refused(units, small_batches):
    with pytest.raises(pr.InputError, match=r"unit '5' has 2 rows in experiment .* cluster"):
        summarize(pd.concat([units, units.iloc[[5]]]))
    summarize(units.assign(customer=units.groupby("experiment").cumcount()))  # may recur in others


def test_repeats_are_found_from_a_sample_of_a_large_source(units, small_batches, monkeypatch):
    monkeypatch.setattr("proxyrank.io.units.repeats.SAMPLE", 100)
    summarize(units)
    with pytest.raises(pr.InputError, match="has 2 rows"):
        summarize(pd.concat([units, units.iloc[:200]]))


def test_unit_ids_taken_for_experiments_are_refused(units, monkeypatch):
    monkeypatch.setattr("proxyrank.io.units.reducer.MAX_GROUPS", 1000)
    with pytest.raises(pr.InputError, match="more than 1,000 groups"):
        summarize(units, experiment="customer", unit=None)
