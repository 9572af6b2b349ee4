"""What holds for every classical estimator, and the cases that have an answer on paper."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import proxyrank as pr
from proxyrank.archive import Estimates
from proxyrank.estimators import Undefined
from proxyrank.ranking import CLASSICAL, ESTIMATORS, ranks, score_estimates

METRICS = ["y", "a", "b", "c", "d", "e"]


def arrays(seed, size=30):
    """Effects with a few missing cells, and unequal Ω_k."""
    rng = np.random.default_rng(seed)
    shape = (size, len(METRICS))
    roots = rng.normal(0.3, 0.5, (6, 6)) + rng.normal(0, 0.2, (*shape, 6))
    roots *= rng.lognormal(0, 0.5, (size, 1, 1))
    effect = rng.normal(size=shape) @ rng.normal(0.4, 1, (6, 6))
    effect += (roots @ rng.normal(size=(*shape, 1)))[..., 0]
    effect[rng.random(shape) < 0.08] = np.nan
    return effect, roots @ roots.mT


def archive_of(effect, covariance, metrics=METRICS, north_star="y"):
    return pr.Archive.from_arrays(effect, covariance, metrics=metrics, north_star=north_star)


def pair(x, y, vx=1.0, vy=1.0, c=0.0):
    covariance = np.broadcast_to([[vy, c], [c, vx]], (len(x), 2, 2))
    return archive_of(np.column_stack([y, x]), covariance, ["y", "x"])


def assert_same_ranking(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    np.testing.assert_array_equal(ranks(np.asarray(found)), ranks(np.asarray(expected)))


@pytest.mark.parametrize("seed", range(4))
class TestRankingsDoNotDependOn:
    def test_the_order_of_experiments(self, seed):
        archive = archive_of(*arrays(seed))
        shuffled = archive.take(np.random.default_rng(seed).permutation(30))
        assert_same_ranking(pr.score(shuffled, CLASSICAL), pr.score(archive, CLASSICAL))

    def test_the_names_and_order_of_metrics(self, seed):
        effect, covariance = arrays(seed)
        names = np.array(["zz", "nan", "é/1", "0", "candidate", "=A1"])
        order = np.random.default_rng(seed).permutation(6)
        renamed = archive_of(effect[:, order], covariance[:, order][..., order], names[order], "zz")
        found = pr.score(renamed, CLASSICAL).sel(candidate=names[1:])
        assert_same_ranking(found, pr.score(archive_of(effect, covariance), CLASSICAL))

    def test_units(self, seed):
        effect, covariance = arrays(seed)
        unit = np.random.default_rng(seed).permutation(np.geomspace(1e-6, 1e6, 6))
        rescaled = archive_of(effect * unit, covariance * np.outer(unit, unit))
        expected = pr.score(archive_of(effect, covariance), CLASSICAL)
        assert_same_ranking(pr.score(rescaled, CLASSICAL), expected)

    @pytest.mark.parametrize("placeholder", [0, -999, 1e300])
    def test_placeholders_under_missing_cells(self, seed, placeholder):
        effect, covariance = arrays(seed)
        missing = np.isnan(effect)
        filled = np.where(missing[:, :, None] | missing[:, None, :], placeholder, covariance)
        expected = pr.score(archive_of(effect, covariance), CLASSICAL)
        np.testing.assert_array_equal(pr.score(archive_of(effect, filled), CLASSICAL), expected)


def test_a_missing_cell_costs_its_candidate_that_experiment_alone():
    effect, covariance = arrays(0)
    found = pr.score(archive_of(effect, covariance), CLASSICAL, "raw")
    for j, name in enumerate(METRICS[1:], 1):
        rows = np.flatnonzero(~np.isnan(effect[:, 0] + effect[:, j]))
        both = [0, j]
        alone = archive_of(effect[rows][:, both], covariance[np.ix_(rows, both, both)], ["y", name])
        expected = pr.score(alone, CLASSICAL, "raw").sel(candidate=name)
        np.testing.assert_allclose(found.sel(candidate=name), expected, rtol=1e-6)


def test_a_batch_scores_as_its_members_do():
    estimates = archive_of(*arrays(1)).estimates
    resamples = np.random.default_rng(0).integers(30, size=(2, 3, 30))
    found = score_estimates(estimates.take(resamples), CLASSICAL)
    for index in np.ndindex(2, 3):
        expected = score_estimates(estimates.take(resamples[index]), CLASSICAL)
        np.testing.assert_allclose(found[index], expected, rtol=1e-9)


def test_an_unknown_covariance_is_not_taken_as_zero():
    effect, covariance = arrays(2)
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    archive = pr.Archive.from_arrays(effect, variance=variance, metrics=METRICS, north_star="y")
    for name in CLASSICAL:
        found = pr.score(archive, name)
        if ESTIMATORS[name].needs_covariance:
            assert (found["reason"] == Undefined.NEEDS_COVARIANCE).all()
            assert found.isnull().all()
        else:
            np.testing.assert_allclose(found, pr.score(archive_of(effect, covariance), name))


def test_equal_errors_give_the_textbook_answers():
    rng = np.random.default_rng(3)
    x = rng.normal(0, 3, 40)
    y = 0.6 * x + rng.normal(0, 3, 40)
    (sxx, sxy), (_, syy) = np.cov(x, y)
    found = pr.score(pair(x, y, vx=0.5, vy=2, c=0.4), CLASSICAL, "raw").squeeze().to_series()
    ratio = 2 / 0.5
    deming = (syy - ratio * sxx + np.sqrt((syy - ratio * sxx) ** 2 + 4 * ratio * sxy**2)) / sxy / 2
    rho = (sxy - 0.4) / np.sqrt((sxx - 0.5) * (syy - 2))
    expected = {
        "ols_r": np.corrcoef(x, y)[0, 1],
        "ols_slope": np.polyfit(x, y, 1)[0],
        "deming_slope": deming,
        "tc_slope": (sxy - 0.4) / (sxx - 0.5),
        "pda": rho * np.sqrt(syy - 2),
        "tc_rho": rho,
        "re_rho": rho,  # REML is the method of moments when every Ω_k is the same
        "obs_corr": 0.4,
        "obs_cov": 0.4,
        "share_significant": np.mean(np.abs(x) > 1.96 * np.sqrt(0.5)),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-7)


def test_york_finds_the_lowest_of_several_minima():
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(2, 150, 8))
    vx, vy = rng.lognormal(0, 2, (2, 150, 8))
    c = rng.uniform(-0.97, 0.97, (150, 8)) * np.sqrt(vx * vy)
    estimates = Estimates(*(np.stack(both, -1) for both in ((y, x), (vy, vx), (vy, c))))
    found = score_estimates(estimates, "deming_cov_slope", "raw")[:, 0]

    def objective(angle, i):
        b = np.tan(angle)[..., None]
        w, e = 1 / (vy[i] + b**2 * vx[i] - 2 * b * c[i]), y[i] - b * x[i]
        return (w * e**2).sum(-1) - (w * e).sum(-1) ** 2 / w.sum(-1)

    angles, several = np.linspace(-1.57, 1.57, 4001), 0
    for i, slope in enumerate(found):
        scan = objective(angles, i)
        several += ((scan[1:-1] < scan[:-2]) & (scan[1:-1] < scan[2:])).sum() > 1
        near = angles[scan.argmin()] + np.array([-1e-3, 1e-3])
        best = minimize_scalar(objective, bounds=near, args=(i,)).fun
        assert objective(np.arctan(slope), i) <= best * (1 + 1e-9)
    assert several > 30


@pytest.mark.parametrize(
    ("x", "y", "estimator", "reason"),
    [
        ([2, 2, 2, 2], [1, 5, -4, 0], "ols_r", Undefined.CONSTANT_CANDIDATE),
        ([1, 5, -4, 0], [2, 2, 2, 2], "ols_r", Undefined.CONSTANT_NORTH_STAR),
        ([0, 0.1, 0.2, 0.4], [1, 5, -4, 0], "pda", Undefined.CANDIDATE_VARIANCE),
        ([1, 5, -4, 0], [0, 0.1, 0.2, 0.4], "tc_rho", Undefined.NORTH_STAR_VARIANCE),
        ([1, 5, -4, 0], [1, 5, -4, 0], "tc_rho", Undefined.OUT_OF_RANGE),
        ([0, 0.1, 0.2, 0.4], [0.3, 0, 0.1, 0], "re_rho", Undefined.BOTH_VARIANCES),
        ([1, -1, 1, -1], [9, 9, -9, -9], "deming_slope", Undefined.VERTICAL),
    ],
)
def test_an_undefined_score_gives_its_reason(x, y, estimator, reason):
    found = pr.score(pair(x, y), estimator)
    assert found.isnull().all()
    assert found["reason"].item() == reason


def test_a_seldom_measured_candidate_does_not_affect_the_others():
    estimates = archive_of(*arrays(5)).estimates
    effect = estimates.effect.copy()
    effect[2:, 1] = np.nan
    found = score_estimates(replace(estimates, effect=effect), CLASSICAL)
    assert np.isnan(found[:, 0]).all()
    np.testing.assert_allclose(found[:, 1:], score_estimates(estimates, CLASSICAL)[:, 1:])


def test_a_copy_of_the_north_star_is_a_perfect_proxy():
    y = np.random.default_rng(6).normal(0, 3, 20)
    found = pr.score(pair(2 * y, y, vx=4, vy=1, c=2), ["re_rho", "deming_cov_slope"], "raw")
    np.testing.assert_allclose(found.squeeze(), [1, 0.5], rtol=1e-6)


def test_unknown_names_are_refused_with_the_choices():
    archive = archive_of(*arrays(0))
    with pytest.raises(pr.InputError, match=r"no estimator 'reml'.*'re_rho'"):
        pr.score(archive, "reml")
    with pytest.raises(pr.InputError, match="'standardized' or 'raw'"):
        pr.score(archive, "ols_r", scale="log")


def test_classical_scores_do_not_load_jax():
    script = (
        "import sys, proxyrank as pr; world = pr.sim.bibaut_world();"
        "pr.score(pr.sim.draw(world, 20).archive, 're_rho');"
        "pr.sim.Study(world, sizes=[9], replicates=1).run(); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
