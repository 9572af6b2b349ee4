import logging

import arviz_stats as azs
import jax
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import proxyrank as pr
from proxyrank.archive import Pairs
from proxyrank.models.bivariate.likelihood import Data, Moments, log_likelihood
from proxyrank.models.convergence import convergence


def rebuilt(archive, effect=None, covariance=None):
    given = archive.estimates
    return pr.Archive.from_arrays(
        given.effect if effect is None else effect,
        given.covariance if covariance is None else covariance,
        metrics=archive.metrics,
        north_star=archive.north_star,
    )


def integrated(effect, omega):
    """The posterior of ρ on a grid over (σ_y, σ_x, ρ), with μ integrated in closed form."""
    spread = np.sqrt(np.maximum(effect.var(0), np.diagonal(omega, axis1=1, axis2=2).mean(0)))
    effect, omega = (effect - effect.mean(0)) / spread, omega / np.outer(spread, spread)
    sd, rho = (np.arange(24) + 0.5) / 12, (np.arange(80) + 0.5) / 40 - 1
    a, b, r = np.meshgrid(sd, sd, rho, indexing="ij")
    sigma = np.stack([a * a, r * a * b, r * a * b, b * b], -1).reshape(*a.shape, 2, 2)
    log_density, precision, pull = -(a**2 + b**2) / 2, np.eye(2), 0
    for z, o in zip(effect, omega, strict=True):
        weight = np.linalg.inv(sigma + o)
        log_density += (np.log(np.linalg.det(weight)) - weight @ z @ z) / 2
        precision, pull = precision + weight, pull + weight @ z
    mean = np.linalg.solve(precision, pull[..., None])[..., 0]
    log_density += (np.vecdot(mean, pull) - np.log(np.linalg.det(precision))) / 2
    mass = np.exp(log_density - log_density.max()).sum((0, 1))
    return rho, mass / mass.sum()


@pytest.mark.parametrize("case", ["clear", "north star lost in noise", "missing cells"])
def test_posterior_agrees_with_numerical_integration(archive, case):
    effect, omega = archive.estimates.effect.copy(), archive.estimates.covariance.copy()
    if case == "north star lost in noise":
        omega[:, 0, 0] += 9
        effect[:, 0] += np.random.default_rng(1).normal(0, 3, len(effect))
    kept = 12 if case == "missing cells" else len(effect)
    effect[kept:, 2] = np.nan
    tree = pr.fit(rebuilt(archive, effect, omega), "bivariate")
    draws = tree["posterior"]["rho"].sel(candidate="fair")
    rho, mass = integrated(effect[:kept, [0, 2]], omega[:kept, ::2, ::2])
    assert abs(draws.mean() - mass @ rho) < 4 * azs.mcse(draws)
    assert draws.std() == pytest.approx(np.sqrt(mass @ rho**2 - (mass @ rho) ** 2), rel=0.06)
    below = [(draws < edge).mean() for edge in rho + 1 / 80]
    np.testing.assert_allclose(below, mass.cumsum(), atol=0.035)


def test_groups_of_candidates_give_the_posterior_of_one_run(archive, posterior, monkeypatch):
    monkeypatch.setattr("proxyrank.models.bivariate.groups.LARGEST_GROUP", 2)
    # So few draws do not mix in one round, so the groups are thinned too.
    grouped = pr.fit(archive, "bivariate", draws=200, rounds=8)
    assert grouped["posterior"]["rho"].shape == (4, 200, 3)
    assert grouped["sample_stats"]["diverging"].dtype == bool
    found, expected = (tree["posterior"]["rho"] for tree in (grouped, posterior))
    for method, statistic in {"mean": np.mean, "sd": np.std}.items():
        gap = statistic(found.values, (0, 1)) - statistic(expected.values, (0, 1))
        assert (
            abs(gap) < 4 * np.hypot(*(azs.mcse(d, method=method) for d in (found, expected)))
        ).all()


def test_likelihood_and_its_gradient_match_scipy():
    rng = np.random.default_rng(0)
    x, y, vx, vy = *rng.normal(size=(2, 1, 11)), *rng.uniform(1, 2, (2, 1, 11))
    c = np.where(np.arange(11) < 4, np.nan, 0.3) + 0 * x

    def expected(p):
        cross = p[4] + np.where(np.isnan(c), p[5] * np.sqrt(vx * vy), c)
        cells = zip(x[0], y[0], p[2] + vx[0], p[3] + vy[0], cross[0], strict=True)
        logpdf = stats.multivariate_normal.logpdf
        return sum(logpdf([u, v], p[:2], [[a, b], [b, d]]) for u, v, a, d, b in cells)

    p = np.array([0.1, -0.2, 0.8, 0.5, 0.3, -0.4])
    with jax.enable_x64(True):
        at = Moments(*p[:, None, None]), Data.of(Pairs(x, y, vx, vy, c))
        value, gradient = jax.jit(jax.value_and_grad(log_likelihood))(*at)
    assert float(value) - 11 * np.log(2 * np.pi) == pytest.approx(expected(p))
    numerical = [(expected(p + h) - expected(p - h)) / 2e-6 for h in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(np.ravel(gradient), numerical, rtol=1e-5)


def test_second_fit_of_a_shape_compiles_nothing(posterior, make_archive, caplog):
    # The chains run in other threads, which only the global setting reaches.
    jax.config.update("jax_log_compiles", True)
    try:
        with caplog.at_level(logging.WARNING):
            pr.fit(make_archive(seed=1), "bivariate", seed=1, predictive=True)
            assert "Compiling" not in caplog.text
            jax.jit(lambda value: value + 1)(1)
            assert "Compiling" in caplog.text
    finally:
        jax.config.update("jax_log_compiles", False)


def test_fit_is_seeded_and_leaves_jax_as_it_was(archive, posterior):
    before = dict(jax.config.values)
    again = pr.fit(archive, "bivariate")
    assert dict(jax.config.values) == before
    assert jax.numpy.ones(1).dtype == np.float32
    xr.testing.assert_equal(again["posterior"]["rho"], posterior["posterior"]["rho"])
    other = pr.fit(archive, "bivariate", seed=1)
    assert not other["posterior"]["rho"].equals(posterior["posterior"]["rho"])


def test_order_of_rows_and_units_do_not_matter(archive, posterior):
    unit, rows = np.array([1e-6, 1e6, 1, 1e-3]), np.random.default_rng(0).permutation(40)
    given = archive.estimates
    changed = rebuilt(archive, given.effect * unit, given.covariance * np.outer(unit, unit))
    found, expected = pr.rank(changed.take(rows), model="bivariate"), pr.rank(posterior)
    np.testing.assert_allclose(found["score"], expected["score"], atol=0.01)
    np.testing.assert_array_equal(found["rank"], [1, 2, 3])


def test_pointwise_groups_are_the_conditional_normal_in_own_units(archive, posterior):
    at = {"chain": 1, "draw": 7, "candidate": "fair"}
    p = {name: float(v) for name, v in posterior["posterior"].to_dataset().sel(at).items()}
    (y, x), omega = archive.estimates.effect[5, ::2], archive.estimates.covariance[5, ::2, ::2]
    sd = np.array([p["north_star_sd"], p["sd"]])
    total = np.outer(sd, sd) * [[1, p["rho"]], [p["rho"], 1]] + omega
    both = stats.multivariate_normal.logpdf([y, x], [p["north_star_mean"], p["mean"]], total)
    expected = both - stats.norm.logpdf(x, p["mean"], np.sqrt(total[1, 1]))
    assert posterior["log_likelihood"]["north_star"].sel(at)[5] == pytest.approx(expected, 1e-5)

    predicted = posterior["posterior_predictive"]["north_star"].sel(candidate="good")
    error = posterior["observed_data"]["north_star"] - predicted.mean(["chain", "draw"])
    assert (error / predicted.std(["chain", "draw"])).std() == pytest.approx(1, abs=0.25)
    assert stats.kstest(posterior["prior"]["rho"].values.ravel(), "uniform", (-1, 2)).pvalue > 1e-3


def test_unknown_covariance_widens_the_posterior_and_is_noted(archive):
    given = archive.estimates
    noisy = given.effect + np.random.default_rng(0).normal(0, 1, given.effect.shape)
    known = rebuilt(archive, noisy, given.covariance + np.eye(4))
    bare = pr.Archive.from_arrays(
        noisy, variance=given.variance + 1, metrics=archive.metrics, north_star="profit"
    )
    narrow, wide = (pr.rank(a, model="bivariate").sel(candidate="fair") for a in (known, bare))
    assert wide["upper"] - wide["lower"] > 1.2 * (narrow["upper"] - narrow["lower"])
    assert "rests on its prior" in wide.attrs["notes"][0]


def test_rarely_measured_candidate_is_undefined_and_a_copy_is_best(archive):
    copy = [0, 1, 2, 0]
    effect = archive.estimates.effect[:, copy]
    effect[2:, 1] = np.nan
    covariance = archive.estimates.covariance[:, copy][:, :, copy]
    ranking = pr.rank(rebuilt(archive, effect, covariance), model="bivariate")
    np.testing.assert_array_equal(ranking["rank"], [np.nan, 2, 1])
    assert "fewer than 3" in ranking["reason"][0].item()
    assert "±1" in ranking.attrs["notes"][0]


def test_short_run_warns(archive):
    with pytest.warns(pr.models.ConvergenceWarning) as caught:
        tree = pr.fit(archive, "bivariate", draws=25, rounds=1)
    problems = pr.rank(tree).attrs["problems"]
    assert problems == [str(warning.message) for warning in caught]
    assert any("effective sample size" in problem for problem in problems)


def test_each_check_can_fail():
    draws, calm = np.random.default_rng(0).normal(size=(4, 500)), np.zeros((4, 500), bool)
    assert convergence([draws], calm).problems == []
    assert "disagree" in convergence([draws + np.arange(4)[:, None]], calm).problems[0]
    assert "diverged" in convergence([draws], draws > 3).problems[0]
    assert not convergence([0 * draws], calm).mixed


def test_posterior_round_trip(archive, tmp_path):
    tree = pr.fit(archive, "bivariate")
    pr.models.save_posterior(tree, tmp_path / "posterior.nc")
    loaded = pr.models.load_posterior(tmp_path / "posterior.nc")
    xr.testing.assert_identical(pr.rank(loaded), pr.rank(tree))
    assert azs.summary(loaded, var_names="rho")["r_hat"].astype(float).max() <= 1.01
    archive.save(tmp_path / "archive.nc")
    with pytest.raises(pr.InputError, match="holds a saved archive"):
        pr.models.load_posterior(tmp_path / "archive.nc")
