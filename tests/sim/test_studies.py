"""Studies: their numbers, their independence of how they are run, and what they show."""

import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import stats

import proxyrank as pr
from proxyrank import sim
from proxyrank.cli import main
from proxyrank.ranking import ranking_losses

ESTIMATORS = ["ols_r", "deming_slope", "deming_cov_slope", "tc_slope", "pda", "tc_rho", "obs_corr"]


@pytest.fixture(scope="module")
def world():
    return sim.paper_world()


@pytest.fixture(scope="module")
def study(world):
    options = {"sizes": [20, 262], "reliabilities": [0.104, 0.95], "replicates": 20}
    return sim.Study(world, estimators=ESTIMATORS, ablation=True, **options).run()


def reversed_baseline(archive):
    return pr.score(archive, "ols_r")[::-1]


def test_a_replicate_is_the_archive_of_its_seed(world, study):
    archive, truth, _ = sim.draw(world.with_reliability(0.95), 20, seed=(0, 7))
    expected = ranking_losses(pr.score(archive, ESTIMATORS), truth)
    found = study.sel(reliability=0.95, error_covariance="measured", size=20, replicate=7)
    for loss in ("pair_accuracy", "top_regret", "top_recovery", "displacement", "scored"):
        np.testing.assert_allclose(found[loss], expected[loss], err_msg=loss)
    assert found["bias"][0] == pytest.approx(expected["bias"][0].item())
    assert found["bias"].sel(estimator="tc_slope").isnull()


def test_the_papers_mechanism(study):
    here = sim.ablation(study.sel(size=262, reliability=0.104))
    measured, zero, change = (here[name].to_series() for name in ("measured", "zero", "change"))
    assert measured["ols_r"] > measured["pda"] + 0.05 > measured["tc_rho"] + 0.1
    assert change["ols_r"] < -0.1
    assert abs(change["pda"]) < 0.04
    assert zero["deming_slope"] == zero["deming_cov_slope"]
    assert zero["obs_corr"] == 0
    assert (study["ceiling"].sel(estimator=["pda", "tc_rho"]) == 1).all()


def test_gaps_match_scipys_bootstrap(study):
    one = study.sel(size=20, reliability=0.104, error_covariance="measured")
    accuracy = one["pair_accuracy"]
    paired = (accuracy.sel(estimator="pda") - accuracy.sel(estimator="ols_r")).values
    low, high = stats.bootstrap([paired], np.mean, method="percentile").confidence_interval
    found = sim.gaps(one).sel(estimator="pda")
    assert found["gap"] == pytest.approx(paired.mean())
    assert [found["lower"], found["upper"]] == pytest.approx([low, high], abs=(high - low) / 15)


def test_the_crossover_is_the_first_size_with_a_clear_lead():
    noise = np.tile([-0.02, 0.02], 10)
    lead = np.array([[0, 0, 0], [-0.1, 0.001, 0.1], [-0.1, -0.1, -0.1]])[..., None]
    coords = {"estimator": ["ols_r", "late", "never"], "size": [10, 20, 30], "replicate": range(20)}
    values = xr.DataArray(lead + noise * (lead != 0), coords)
    study = xr.Dataset({"pair_accuracy": values, "top_regret": -values})
    for loss in study:
        found = sim.crossover(study, loss)
        np.testing.assert_array_equal(found["first_size"], [np.nan, 30, np.nan])
        assert found["standing"].sel(estimator="late").values.tolist() == [-1, 0, 1]


def test_any_executor_gives_the_same_numbers(world):
    design = sim.Study(
        {"one": world, "two": world.with_tail(0)},
        sizes=[8, 12],
        estimators=["re_rho", partial(pr.score, estimator="pda")],
        replicates=2,
    )
    expected = design.run()
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(2, get_context("spawn"))):
        with pool:
            xr.testing.assert_identical(design.run(executor=pool), expected)


def test_a_function_is_judged_on_the_same_archives(world):
    estimators = {"named": "ols_r", "labelled": reversed_baseline}
    estimators["bare"] = lambda archive: pr.score(archive, "ols_r").values
    found = sim.Study(world, sizes=[10], estimators=estimators, replicates=2).run()
    assert (found["pair_accuracy"] == found["pair_accuracy"].sel(estimator="named")).all()
    assert found["ceiling"].notnull().values.tolist() == [True, False, False]
    with pytest.raises(pr.InputError, match="one number for each of the 69"):
        sim.Study(world, sizes=[10], estimators=[lambda _: [1, 2]]).run()


def test_a_models_name_stands_for_its_posterior_mean():
    world = sim.bibaut_world(200_000)
    found = sim.Study(world, sizes=[60], estimators=["bivariate"], replicates=1).run()
    assert found["pair_accuracy"] == 1
    assert found["rmse"] < 0.2


def test_an_interrupted_study_resumes(tmp_path):
    calls, path = [], tmp_path / "study.nc"

    def interrupted_once(archive):
        calls.append(archive)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return pr.score(archive, "pda")

    design = sim.Study(
        sim.bibaut_world(), sizes=[9, 30], estimators=[interrupted_once], replicates=3
    )
    with pytest.raises(KeyboardInterrupt):
        design.run(path=path)
    with pytest.raises(pr.InputError, match="50% done"):
        sim.load_study(path)
    resumed = design.run(path=path)
    assert len(calls) == 7
    xr.testing.assert_identical(resumed, design.run())
    xr.testing.assert_identical(resumed, sim.load_study(path))

    before = path.read_bytes()
    for change in ({"seed": 1}, {"worlds": sim.bibaut_world(9000)}, {"estimators": ["pda"]}):
        with pytest.raises(pr.InputError, match="Choose another path"):
            replace(design, **change).run(path=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [2]}, "at least 3"),
        ({"reliabilities": [10.4]}, "between 0 and 1"),
        ({"estimators": ["reml"]}, "no estimator 'reml'"),
        ({"estimators": ["pda", "pda"]}, "two estimators"),
        ({"replicates": 10**8}, "the limit is"),
    ],
)
def test_a_bad_design_is_refused_before_it_runs(options, message):
    with pytest.raises(pr.InputError, match=message):
        sim.Study(sim.bibaut_world(), **options)


def test_simulate_maps_an_archive(world, tmp_path):
    sim.draw(world.with_reliability(0.5), 40, folds=0).archive.save(tmp_path / "archive.nc")
    command = ["simulate", str(tmp_path / "archive.nc"), "--out", str(tmp_path / "study.nc")]
    command += ["--sizes=10,40", "--estimator=pda", "--replicates=5", "--ablation", "--workers=1"]
    shown = CliRunner().invoke(main, [*command, "--plots", str(tmp_path / "figures")])
    assert shown.exit_code == 0, shown.output
    assert "first size ahead of ols_r" in shown.stdout
    assert len(list((tmp_path / "figures").glob("*.png"))) == 5

    rows = json.loads(CliRunner().invoke(main, [*command, "--format", "json"]).stdout)
    expected = sim.load_study(tmp_path / "study.nc")["pair_accuracy"].mean("replicate")
    assert [row["pair_accuracy"] for row in rows] == pytest.approx(expected.values.ravel())


@pytest.mark.parametrize(
    "arguments", ["", "--preset paper --sizes many", "--preset paper --sizes 1"]
)
def test_simulate_refuses_bad_arguments(arguments):
    result = CliRunner().invoke(main, ["simulate", *arguments.split()])
    assert result.exit_code == 2
    assert "Error" in result.stderr
