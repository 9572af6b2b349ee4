"""The generator, its presets and levers, calibration, and the closed form."""

from dataclasses import replace

import numpy as np
import pytest

import proxyrank as pr
from proxyrank import sim
from proxyrank.estimators.descriptive import effective_size
from proxyrank.ranking import CLASSICAL, score_estimates

NOISE = 12.6745


@pytest.fixture(scope="module")
def world():
    return sim.paper_world()


@pytest.fixture(scope="module")
def plain(world):
    """The 14 base metrics, with mild tails and a well-measured north star."""
    templates = replace(world.templates, weights=None)
    return replace(world, templates=templates, composites=()).with_tail(0.7).with_reliability(0.7)


def as_pairs(archive):
    effect, variance, cross = (
        getattr(archive, name).values for name in ("effect", "variance", "north_star_covariance")
    )
    labels = {"metrics": archive.metrics + archive.composites, "north_star": archive.north_star}
    return pr.Archive.from_arrays(effect, cross, variance=variance, **labels)


def test_the_closed_form_gives_the_papers_figures():
    assert sim.crossover_size([0.65, 0.686, 0.336], 1, NOISE).round().tolist() == [516, 604, 151]
    assert sim.uncorrected_accuracy(262, 0.65, 1, NOISE) == pytest.approx(0.817, abs=1e-5)
    assert sim.crossover_size([-0.4, 0, 1], 1, NOISE).tolist() == [0, 0, np.inf]
    with pytest.raises(pr.InputError, match="within ±1"):
        sim.crossover_size(65, 1, NOISE)


@pytest.mark.parametrize(("alignment", "spread_ratio"), [(0.65, 1), (0.336, 0.5), (0.8, 2)])
def test_monte_carlo_matches_the_closed_form_and_its_crossing(alignment, spread_ratio):
    setting = (alignment, spread_ratio, NOISE)
    crossing = sim.crossover_size(*setting)
    for size in (20, 262, crossing):
        exact = sim.uncorrected_accuracy(size, *setting), sim.corrected_accuracy(size, NOISE)
        found = sim.simulate_construction(size, *setting, replicates=2000)
        assert found == pytest.approx(exact, abs=0.004)
    assert exact[0] == pytest.approx(exact[1])


def test_the_bibaut_preset():
    small, large = sim.bibaut_world(5000), sim.bibaut_world(200_000)
    assert (round(small.reliability, 3), round(large.reliability, 3)) == (0.976, 0.999)
    assert small.rho.sel(candidate="S1") == pytest.approx(-0.995, abs=1e-3)
    scores = score_estimates(sim.draw_estimates(small, None, range(1500)), "tc_rho")
    assert np.isnan(scores[:, 0]).mean() == pytest.approx(0.49, abs=0.04)


def test_the_paper_preset_has_the_printed_descriptive_figures(world):
    assert (world.size, len(world.metrics) - 1, len(world.composites)) == (262, 14, 55)
    assert world.reliability == pytest.approx(0.104)
    assert np.median(world.reliabilities[1:]) == pytest.approx(0.759, abs=0.002)
    assert world.alignment == pytest.approx(0.7, abs=0.02)
    estimates = sim.draw_estimates(world, None, range(150))
    assert 10 <= np.median(np.median(effective_size(estimates.expanded.effect.mT), 1)) <= 13
    baseline, shared = score_estimates(estimates, ["ols_r", "obs_corr"]).swapaxes(0, 1)
    assert np.median(shared) == pytest.approx(0.355, abs=0.005)
    assert np.mean(baseline - world.rho.values) == pytest.approx(-0.187, abs=0.02)


def test_each_lever_moves_one_thing(world):
    louder = world.with_reliability(0.6)
    assert louder.reliability == pytest.approx(0.6)
    np.testing.assert_allclose(louder.rho, world.rho)
    opposed = world.with_alignment(-0.5)
    assert opposed.alignment == pytest.approx(-0.5, abs=0.03)
    np.testing.assert_allclose(opposed.reliabilities[:15], world.reliabilities[:15])
    ablated = world.without_error_covariance()
    assert (ablated.error_correlation == 0).all()
    np.testing.assert_allclose(ablated.reliabilities, world.reliabilities)
    assert (sim.draw(world.without_effects(), 5).true_effect == 0).all()
    with pytest.raises(pr.InputError, match="between 0 and 1"):
        world.with_reliability(1)


def test_a_larger_archive_extends_a_smaller_one(world):
    small, large = (sim.draw(world, size, seed=3).archive for size in (20, 300))
    np.testing.assert_allclose(small.effect, large.effect[:20])
    np.testing.assert_allclose(sim.draw_estimates(world, 20, [3]).effect[0], small.estimates.effect)


def test_errors_and_folds_have_the_stated_covariance(plain):
    archive, _, truth = sim.draw(plain, 3000, folds=2)
    root = np.linalg.cholesky(archive.estimates.covariance)
    whole = np.linalg.solve(root, (archive.effect - truth).values[..., None])[..., 0]
    halves = np.linalg.solve(root, (archive.folds.effect - truth.values)[..., None])[..., 0]
    np.testing.assert_allclose(np.cov(whole.T), np.eye(15), atol=0.1)
    np.testing.assert_allclose(np.cov(np.hstack(halves).T) / 2, np.eye(30), atol=0.1)


def assert_centred_on(draws, expected, label=""):
    error = np.std(draws, axis=0, ddof=1) / np.sqrt(len(draws))
    assert (np.abs(np.mean(draws, axis=0) - expected) < 4.5 * error).all(), label


def test_true_effects_have_the_stated_correlations(world):
    truths = [sim.draw(world.with_tail(0.7), 200, seed=s, folds=0).true_effect for s in range(20)]
    assert_centred_on([np.corrcoef(truth.T)[0, 1:] for truth in truths], world.rho.values)


def test_summarized_units_give_the_true_effects_within_their_errors(plain):
    rows, _, truth = sim.draw_units(plain, 60, units=200)
    columns = {"experiment": "experiment", "arm": "arm", "unit": "unit"}
    archive = pr.summarize(rows, control="control", north_star="profit", **columns)
    z = (archive.effect - truth) / np.sqrt(archive.variance)
    assert z.size == 60 * 15
    assert z.std() == pytest.approx(1, abs=0.12)
    expected = sim.draw_estimates(plain, 60, [0]).variance[0]
    assert np.median(archive.estimates.variance / expected) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("level", ["full", "pairs"])
def test_limits_are_where_large_archives_settle(plain, level):
    if level == "pairs":
        plain = replace(plain, templates=replace(plain.templates, covariance=None))
    plain = replace(plain, mean=np.sqrt(np.diag(plain.effect_covariance)) / 2)
    scores = score_estimates(sim.draw_estimates(plain, 2000, range(20)), CLASSICAL)
    for name, found in zip(CLASSICAL, scores.swapaxes(0, 1), strict=True):
        assert_centred_on(found, sim.limit_scores(plain, name), name)
    np.testing.assert_allclose(sim.limit_scores(plain, "tc_rho"), plain.rho, rtol=1e-9)


@pytest.mark.parametrize("arm", sim.ARMS)
@pytest.mark.parametrize("level", ["full", "pairs"])
def test_calibration_recovers_the_world_of_a_large_archive(plain, arm, level):
    archive = sim.draw(plain, 1500, folds=0).archive
    found = sim.calibrate(as_pairs(archive) if level == "pairs" else archive, arm)
    estimator = "re_rho" if arm == "random_effects" else "tc_rho"
    np.testing.assert_allclose(found.rho, pr.score(archive, estimator), atol=1e-6)
    np.testing.assert_allclose(found.rho, plain.rho, atol=0.1)
    np.testing.assert_allclose(found.reliabilities, plain.reliabilities, atol=0.06)
    assert np.log(found.scales).std() == pytest.approx(0.7, abs=0.3)


def test_calibration_finds_composites_that_arrive_as_columns(world):
    archive = sim.draw(world, seed=1).archive
    given, mixing = archive.estimates, world.mixing
    matrices = mixing @ given.covariance @ mixing.T
    columns = pr.Archive.from_arrays(
        given.effect @ mixing.T, matrices, metrics=world.labels, north_star="profit"
    )
    found, expected = sim.calibrate(columns), sim.calibrate(archive)
    assert len(found.composites) == 55
    np.testing.assert_allclose(found.rho.sel(candidate=world.candidates), expected.rho, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_awkward_archives_calibrate_to_a_valid_world(plain, seed):
    rng = np.random.default_rng(seed)
    given = sim.draw_estimates(plain.with_reliability(0.05), 12, [seed])[0]
    effect = np.where(rng.random((12, 15)) < 0.15, np.nan, given.effect)
    effect[2:, 3] = np.nan
    unit = 10.0 ** rng.integers(-6, 7, 15)
    covariance = given.covariance * np.outer(unit, unit)
    labels = {"metrics": plain.metrics, "north_star": "profit"}
    archive = pr.Archive.from_arrays(effect * unit, covariance, **labels)
    for arm in sim.ARMS:
        found = sim.calibrate(as_pairs(archive) if seed % 2 else archive, arm)
        known = found.rho.dropna("candidate")
        assert (np.abs(known) < 1).all()
        assert len(set(known.values)) == len(known) > 1
        assert any("unresolved for" in note for note in found.notes)
        again = sim.draw(found, 40).archive
        assert again.effect.isnull().mean() == pytest.approx(np.isnan(effect).mean(), abs=0.08)


def test_calibration_refuses_what_it_would_have_to_invent():
    labels = {"variance": np.ones((5, 2)), "metrics": ["y", "x"], "north_star": "y"}
    effect = np.arange(10).reshape(5, 2) / 100
    with pytest.raises(pr.InputError, match="borrow a correlation"):
        sim.calibrate(pr.Archive.from_arrays(effect, **labels))
    for arm in sim.ARMS:
        with pytest.raises(pr.InputError, match="no truth to simulate"):
            sim.calibrate(pr.Archive.from_arrays(effect, np.zeros((5, 2)), **labels), arm)


def test_the_audit_passes_the_true_world_and_fails_a_wrong_one(plain):
    archive = sim.draw(plain, 200, seed=5, folds=0).archive
    right = sim.audit(archive, plain, replicates=60)
    wrong = sim.audit(archive, plain.with_reliability(0.1).with_tail(3), replicates=60)
    assert right["inside"].mean() > 0.75
    assert not right["misfit"].any()
    assert wrong["misfit"].sel(statistic="effective_size")
    assert right["observed"].sel(statistic="ols_r")[1:].values == pytest.approx(
        pr.score(archive, "ols_r").values
    )
    assert wrong["percentile"].sel(statistic="reliability", metric="profit") == 1
    assert wrong["departure"].sel(statistic="effective_size") > 3
