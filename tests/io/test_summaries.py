"""Archives from tables of effects and of arm means."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main

EFFECTS = """\
experiment,metric,effect,variance,covariance
007,profit,1.5,4,4
007,orders/visit,0.25,0.01,0.1
7,profit,-2,9,9
7,orders/visit,-0.5,0.04,-0.3
NA,profit,1250.5,16,16
NA,orders/visit,0.75,0.09,0.6
12e3,profit,3,1,1
12e3,orders/visit,1,0.25,0.25
"""
ASOS = {
    "experiment": "experiment_id",
    "arm": "variant_id",
    "metric": "metric_id",
    "snapshot": "time_since_start",
    "mean": "mean_t",
    "count": "count_t",
    "unit_variance": "variance_t",
    "control_mean": "mean_c",
    "control_count": "count_c",
    "control_unit_variance": "variance_c",
}


@pytest.fixture
def read(tmp_path):
    def read(text, *args, **options):
        (tmp_path / "effects.csv").write_bytes(text.encode())
        return pr.read_archive(tmp_path / "effects.csv", *args, **options)

    return read


@pytest.fixture
def table():
    return pd.read_csv(io.StringIO(EFFECTS), dtype={"experiment": str}, na_filter=False)


def assert_effects(archive):
    assert archive.experiments == ["007", "7", "NA", "12e3"]
    assert archive.metrics == ["profit", "orders/visit"]
    np.testing.assert_allclose(archive.effect, [[1.5, 0.25], [-2, -0.5], [1250.5, 0.75], [3, 1]])
    np.testing.assert_allclose(archive.variance, [[4, 0.01], [9, 0.04], [16, 0.09], [1, 0.25]])
    np.testing.assert_allclose(archive.north_star_covariance[:, 1], [0.1, -0.3, 0.6, 0.25])


@pytest.mark.parametrize(
    "text",
    [
        EFFECTS,
        "\ufeff" + EFFECTS.replace("\n", "\r\n"),
        EFFECTS.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        EFFECTS.replace(",", "\t"),
        EFFECTS.replace("NA,profit", "NA\u200b,profit\u00a0"),
        EFFECTS.replace(",", ", "),
        EFFECTS.replace("1250.5", '"$1,250.50"').replace("-2", "−2"),
        "Results, 2026\n\n"
        + EFFECTS.replace("7,profit", "7,profit ").replace("12e3", "\n,,,,\n12e3"),
        EFFECTS.replace("experiment,metric,effect", "Experiment, METRIC ,Effect"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert_effects(read(text, "profit"))


def test_other_containers(table, tmp_path):
    table.to_excel(tmp_path / "effects.xlsx", index=False, startrow=2)
    table.to_parquet(tmp_path / "effects.parquet")
    pr.read_archive(table).save(tmp_path / "effects.nc")
    for source in (table, *tmp_path.iterdir()):
        assert_effects(pr.read_archive(source))


def test_a_standard_error_an_interval_or_a_correlation_will_do(table):
    se = np.sqrt(table["variance"])
    star_se = se.groupby(table["experiment"]).transform("first")
    base = table.assign(correlation=table.pop("covariance") / se / star_se).drop(columns="variance")
    assert_effects(pr.read_archive(base.assign(stderr=se), columns={"se": "stderr"}))
    reach = 1.6448536269514722 * se
    ends = base.assign(lower=base["effect"] - reach, upper=base["effect"] + reach)
    assert_effects(pr.read_archive(ends, confidence=0.9))


def test_lower_is_better_turns_the_covariance_too(table):
    table.loc[1::2, ["effect", "covariance"]] *= -1
    assert_effects(pr.read_archive(table, lower_is_better=["orders/visit"]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "0.04",
            "-0.2",
            "line 5: variance of 'orders/visit' in experiment '7' is -0.2; .* Correct",
        ),
        ("-0.3", "-3", "line 5: covariance of 'orders/visit' in experiment '7' .* Check"),
        ("12e3,profit", "7,profit", "line 8: .* duplicate of .*line 4. Delete"),
        ("profit", "revenue", "'profit' is not among the metrics. Choose one of 'revenue'"),
        ("-2", "minus 2", "line 4, column 'effect': 'minus 2' is not a number"),
        ("1250.5", "1,250.5", "line 6 has 6 cells, and the header has 5"),
        ("NA,profit", "NA,Profit", "line 6: .* differ only in letter case"),
        ("NA,profit", ",profit", "line 6 names no experiment"),
        (",variance", ",spread", "no column 'variance' or 'se' .* `--column variance=NAME`"),
    ],
)
def test_bad_input_names_the_place_and_the_remedy(read, old, new, message):
    with pytest.raises(pr.InputError, match=message):
        read(EFFECTS.replace(old, new), "profit")


def test_an_ambiguous_number_is_refused(read):
    with pytest.raises(pr.InputError, match=r"'1.250' could hold a decimal mark or a thousands"):
        read("experiment;metric;effect;se\na;profit;1.250;4\na;orders;2;1\n", "profit")


def test_too_few_experiments(table):
    with pytest.raises(pr.InputError, match=r"usable in 2, .* Add experiments"):
        pr.score(pr.read_archive(table[:4]), "ols_r")


def test_one_unusable_cell_costs_that_cell(read):
    archive = read(EFFECTS.replace("0.04,-0.3", "n/a,"), "profit")
    assert archive.exclusions[["experiment", "metric"]].to_numpy().tolist() == [
        ["7", "orders/visit"]
    ]
    expected = np.corrcoef([1.5, 1250.5, 3], [0.25, 0.75, 1])[0, 1]
    assert pr.score(archive, "ols_r").item() == pytest.approx(expected)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(pr.InputError, match="more than 268,435,456 bytes"):
        pr.read_archive(tmp_path / "huge.csv")


def test_snapshots_are_picked_and_never_averaged(table):
    early = table.assign(effect=0, snapshot=9)
    both = pd.concat([table.assign(snapshot=10), early], ignore_index=True)
    with pytest.raises(pr.InputError, match="--snapshot last"):
        pr.read_archive(both)
    assert_effects(pr.read_archive(both, snapshot="last"))
    for day in (9, 9.5, "first"):
        archive = pr.read_archive(both, snapshot=day)
        assert archive.effect.values.T.tolist() == [[1.5, -2, 1250.5, 3], [0] * 4]
        assert archive.level == "variances"  # the covariances given are with an early north star
    assert_effects(pr.read_archive(both, snapshot=30))
    with pytest.raises(pr.InputError, match="no snapshot at or before 8; the first is 9"):
        pr.read_archive(both, snapshot=8)


def test_a_dated_snapshot_takes_in_its_whole_day(table):
    times = {"2026-03-01 09:00": 1, "2026-03-07 18:00": 2, "2026-03-08 01:00": 3}
    rows = pd.concat(table.assign(effect=effect, date=time) for time, effect in times.items())
    assert pr.read_archive(rows, snapshot="2026-03-07").effect[0].values.tolist() == [3, 2]


@pytest.fixture
def arm_means(units):
    long = units.melt(["experiment", "arm"], ["profit", "orders", "visits"], "metric")
    by_arm = long.groupby(["experiment", "arm", "metric"])["value"]
    return by_arm.agg(["count", "mean", "std", "sem"]).reset_index()


def assert_like_units(archive, units, **options):
    expected = pr.summarize(units, north_star="profit", unit="customer", **options)
    assert archive.level == "variances"
    for name in ("effect", "variance"):
        found = archive.data[name].sel(experiment=expected.experiments, metric=expected.metrics)
        np.testing.assert_allclose(found, expected.data[name])


@pytest.mark.parametrize("relative", [False, True])
def test_the_statsig_recipe(arm_means, units, relative):
    export = arm_means.drop(columns="std").set_axis(
        ["name", "experiment_group", "metric_name", "units", "mean", "stderr"], axis=1
    )
    export = pd.concat([export.assign(metric_dimension=d) for d in ("ios", "!statsig_topline")])
    columns = {"experiment": "name", "arm": "experiment_group", "metric": "metric_name"}
    archive = pr.read_archive(
        export,
        "profit",
        columns=columns | {"count": "units", "se": "stderr"},
        where={"metric_dimension": "!statsig_topline"},
        relative=relative,
    )
    assert_like_units(archive, units, relative=relative)


def test_a_file_for_each_experiment(arm_means, units, tmp_path):
    names = ["variation", "metric", "users", "perUserValue", "perUserValueStdDev"]
    for experiment, rows in arm_means.groupby("experiment"):
        rows.iloc[:, 1:6].to_csv(tmp_path / f"{experiment}.csv", header=names, index=False)
    columns = dict(zip(["arm", "metric", "count", "mean", "sd"], names, strict=True))
    assert_like_units(pr.read_archive(tmp_path / "*.csv", "profit", columns=columns), units)


def test_an_export_that_came_out_empty_is_named(table, tmp_path):
    table.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").touch()
    assert (
        pr.read_archive(tmp_path).exclusions["reason"].item().endswith("b.csv, which has no rows")
    )


def test_asos(shared):
    with pytest.raises(pr.InputError, match="snapshot"):
        pr.read_archive(shared / "data/asos.csv.gz", "1", columns=ASOS)
    last = pr.read_archive(shared / "data/asos.csv.gz", "1", columns=ASOS, snapshot="last")
    final = pr.read_archive(shared / "data/asos_final.csv", "1", columns=ASOS)
    assert (len(final.experiments), len(set(final.parents))) == (99, 78)
    assert "058875" in final.data["parent"]
    np.testing.assert_allclose(last.effect.sel(experiment=final.experiments), final.effect)
    row = pd.read_csv(shared / "data/asos_final.csv").iloc[0]
    assert final.effect[0, 0] == pytest.approx(row.mean_t - row.mean_c)
    assert final.variance[0, 0] == pytest.approx(
        row.variance_t / row.count_t + row.variance_c / row.count_c
    )
    assert pr.score(final, "ols_r").notnull().all()


@pytest.mark.parametrize(
    ("file", "columns"),
    [
        ("tea_tasting_star.csv", {"effect": "effect_size"}),
        ("spotify_confidence_star.csv", {"experiment": "gkschid", "effect": "difference"}),
    ],
)
def test_other_tools_output_agrees_with_their_input(shared, file, columns):
    archive = pr.read_archive(shared / "data" / file, "g3tmathss", columns=columns)
    assert pr.score(archive, "ols_r").notnull().all()
    pupils = pd.read_csv(shared / "data/star.csv").query("gkschid == 123056")
    by_arm = pupils.dropna(subset=archive.metrics).groupby("small")["g3tmathss"]
    cell = {"experiment": "123056", "metric": "g3tmathss"}
    assert archive.effect.sel(cell) == pytest.approx(by_arm.mean().diff()[1])
    assert archive.variance.sel(cell) == pytest.approx((by_arm.sem() ** 2).sum())


def test_a_borrowed_matrix_gives_the_full_level(arm_means, units, tmp_path):
    archive = pr.read_archive(arm_means, "profit", columns={"se": "sem"})
    matrix = units[["visits", "orders", "profit"]].corr()
    matrix.to_csv(tmp_path / "correlations.csv")
    matrix.to_parquet(tmp_path / "correlations.parquet")
    for source in (matrix, *tmp_path.iterdir()):
        borrowed = pr.borrow_correlation(archive, source)
        assert borrowed.level == "full"
        found = pr.score(borrowed, "obs_corr").to_pandas()
        np.testing.assert_allclose(found, matrix["profit"][found.index], atol=0.005)
    with pytest.raises(pr.InputError, match="no data could give"):
        pr.borrow_correlation(archive, matrix * 0 - 0.9 + 1.9 * np.eye(3))


def test_the_sweep_bounds_every_mix_of_correlations():
    rng = np.random.default_rng(0)
    effect = 3 * rng.normal(size=(80, 1)) * [1, 1, 0.5, 0.45, -1] + 2 * rng.normal(size=(80, 5))
    archive = pr.Archive.from_arrays(
        effect, variance=np.ones_like(effect), metrics=list("yabcd"), north_star="y"
    )
    swept = pr.sweep(archive, "tc_rho", [-0.8, 0.8])
    s = np.cov(effect[:, :2].T)
    expected = (s[0, 1] - 0.8) / np.sqrt((s[0, 0] - 1) * (s[1, 1] - 1))
    assert swept["score"].sel(candidate="a", correlation=0.8) == pytest.approx(expected)
    places = []
    for signs in np.ndindex(2, 2, 2, 2):
        mixed = pr.borrow_correlation(
            archive, dict(zip("abcd", 1.6 * np.array(signs) - 0.8, strict=True))
        )
        places.append(pr.ranking.rank_scores(pr.score(mixed, "tc_rho")))
    np.testing.assert_array_equal(swept["best_rank"], np.min(places, axis=0))
    np.testing.assert_array_equal(swept["worst_rank"], np.max(places, axis=0))
    assert (swept["best_rank"] < swept["worst_rank"]).any()


def test_a_name_like_a_formula_stays_text_in_csv(table, tmp_path):
    table.drop(columns="covariance").replace("orders/visit", "=1+1").to_csv(tmp_path / "e.csv")
    words = ["sweep", str(tmp_path / "e.csv"), "--north-star", "profit", "--format", "csv"]
    assert CliRunner().invoke(main, words).stdout.splitlines()[1].startswith("'=1+1,")
