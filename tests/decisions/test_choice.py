import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import proxyrank as pr
from proxyrank import decisions, sim
from proxyrank.decisions import weights
from proxyrank.decisions.front import pareto_front


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_no_search_finds_better_weights(seed, nonnegative):
    sigma, omega = stats.wishart(8, np.eye(6), seed=seed).rvs(2)
    best = weights.best_weights(sigma, omega, nonnegative=nonnegative)
    searched = optimize.minimize(
        lambda w: -(w @ sigma[0, 1:]) / np.sqrt(sigma[0, 0] * w @ (sigma + omega)[1:, 1:] @ w),
        np.ones(5),
        bounds=[(1e-9 if nonnegative else None, None)] * 5,
    )
    assert weights.quality(best, sigma, omega) == pytest.approx(-searched.fun, abs=1e-5)
    assert not nonnegative or best.min() >= 0


def test_limlk_follows_its_formula():
    observed, omega = stats.wishart(8, np.eye(4), seed=0).rvs(2)
    whiten = linalg.inv(linalg.sqrtm(omega))
    gamma = whiten @ np.linalg.eigh(whiten @ observed @ whiten)[1][:, 0]
    assert weights.limlk_weights(observed, omega) == pytest.approx(-gamma[1:] / gamma[0])


def test_bibaut_weights_recover_the_slopes_of_their_design():
    archive = sim.draw(sim.bibaut_world(20_000), 2000, seed=100, folds=0).archive
    found = decisions.compare_weights(archive, quick=True)["weight"].sel(
        weighting=["total_covariance", "limlk"]
    )
    np.testing.assert_allclose(found, [[-0.4, 0.04]] * 2, atol=0.04)


def test_bibaut_weights_say_why_they_are_undefined(past):
    found = decisions.compare_weights(past.take(range(4)), quick=True).sel(weighting="limlk")
    assert found["weight"].isnull().all()
    assert "too few experiments" in found["remark"].item()


@pytest.mark.parametrize("size", [0.1, 1, 10])
def test_the_weights_are_near_the_true_best_for_the_size(past, draw, size):
    proxy, omega = pr.choose(past, size=size, quick=True), draw.omega / size
    best = np.linalg.solve((draw.sigma + omega)[1:, 1:], draw.sigma[0, 1:])
    np.testing.assert_allclose(proxy.weights, best, atol=0.08)
    assert proxy.quality[0] == pytest.approx(np.sqrt(best @ draw.sigma[0, 1:]), abs=0.12)


def test_a_given_posterior_is_the_one_that_is_used(past, past_posterior, unrelated, monkeypatch):
    monkeypatch.setattr("proxyrank.models.gibbs.running.run", None)  # so that no fit can run
    proxy = pr.choose(past, posterior=past_posterior, candidates=["orders"], size=1e12)
    rho = past_posterior["posterior"]["rho"].sel(candidate="orders")
    assert proxy.quality[0] == pytest.approx(rho.mean())
    with pytest.raises(pr.InputError, match="another archive"):
        pr.choose(unrelated, posterior=past_posterior)


def test_with_pairs_it_takes_the_true_proxy_and_not_the_one_that_shares_noise(draw):
    archive = draw(600, 0, level="pairs")[0]
    assert pr.choose(archive, quick=True).metrics == ["orders"]
    assert pr.score(archive, "ols_r").idxmax() == "clicks"


@pytest.mark.filterwarnings("ignore::proxyrank.models.ConvergenceWarning")
def test_an_archive_that_cannot_rank_gives_no_decision(unrelated, draw):
    posterior = pr.fit(unrelated, draws=100, rounds=1)
    with pytest.warns(decisions.ProxyWarning, match="not established"):
        proxy = pr.choose(unrelated, posterior=posterior)
    with pytest.warns(decisions.ProxyWarning, match="not established"):
        assert set(proxy.predict(draw(3, 9)[0])["decision"].values) == {"cannot tell"}
    assert proxy.threshold().value is None
    found = decisions.rank_composites(unrelated, directionality="ols_r", posterior=posterior)
    assert found["rank"].isnull().all() and not found["front"].any()


def test_a_useless_candidate_is_not_established_by_the_others(past):
    with pytest.warns(decisions.ProxyWarning, match="its own readings"):
        assert not pr.choose(past, candidates=["clicks"], quick=True).established


def test_a_composite_is_rebuilt_for_new_data(past, draw):
    recipe = pd.DataFrame({"orders": [2.0], "visits": [1.0]}, ["index"])
    archive, new = past.with_composites(recipe), draw(3, 6)[0]
    proxy = pr.choose(archive, candidates=["index"], quick=True)
    index = new.estimates.effect[:, 1:3] @ [2, 1]
    np.testing.assert_allclose(proxy.predict(new)["composite"], proxy.weight * index)
    with pytest.raises(pr.InputError, match="weighted sum of the others"):
        pr.choose(archive, candidates=["index", "orders", "visits"], quick=True)


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": np.nan}, {"candidates": ["x"]}, {"candidates": []}]
)
def test_bad_options_are_refused(past, options):
    with pytest.raises(pr.InputError):
        pr.choose(past, **options)


def test_true_effects_at_the_threshold_just_pay_the_cost(proxy, draw):
    new, truth = draw(20_000, 7)
    composite = new.estimates.effect[:, 1:] @ proxy.weight
    near = np.abs(composite - proxy.threshold(0.5).value) < 0.1
    assert truth[near].mean() == pytest.approx(0.5, abs=0.15)
    near = np.abs(composite - proxy.threshold(0.5, probability=0.8).value) < 0.1
    assert np.mean(truth[near] > 0.5) == pytest.approx(0.8, abs=0.1)


def test_thresholds_at_the_extremes(proxy):
    assert proxy.threshold(50).value is None
    assert proxy.threshold(-50).value == proxy.span[0]
    with pytest.raises(pr.InputError, match="between 0 and 1"):
        proxy.threshold(probability=90)


def test_fourteen_metrics_make_6461_composites(with_folds):
    table = decisions.equal_weight_composites(with_folds.archive, scale="raw")
    assert table.shape == (6461, 14) and not table.duplicated().any()
    np.testing.assert_allclose(table.sum(axis=1), 1)


def test_composites_score_as_they_would_in_an_archive(past, past_posterior):
    found = decisions.rank_composites(past, directionality="ols_r", posterior=past_posterior)
    weights = decisions.equal_weight_composites(past)
    scores = pr.score(past.with_composites(weights), ["ols_r", "share_significant"])
    ours = found[["directionality", "sensitivity"]].to_dataarray()
    np.testing.assert_allclose(ours, scores, atol=1e-9)
    best = found.sel(candidate=found["directionality"].idxmax())
    assert best["front"] and best["stability"] > 0.5

    np.testing.assert_allclose(found["score"][:3], pr.rank(past_posterior)["score"])
    sigma, w = np.concatenate(past_posterior["posterior"]["covariance"].values), weights.values[-1]
    rho = sigma[:, 0, 1:] @ w / np.sqrt(sigma[:, 0, 0] * (sigma[:, 1:, 1:] @ w @ w))
    assert found["score"][-1] == pytest.approx(rho.mean(), abs=0.01)


def test_composites_ignore_the_metrics_units(past, draw):
    unit = np.array([1, 1e-6, 1e4, 1])
    rescaled = decisions.equal_weight_composites(draw(600, 0, unit=unit)[0])
    np.testing.assert_allclose(rescaled * unit[1:], decisions.equal_weight_composites(past))


def test_the_denoised_front_has_no_place_for_shared_noise(past, past_posterior):
    found = decisions.rank_composites(past, posterior=past_posterior)
    assert found["stability"].sel(candidate="clicks") < 0.05
    assert found["stability"].sel(candidate=["orders", "orders + visits"]).max() > 0.8


def test_the_front_is_the_undominated_points():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 9, (20, 40)).astype(float), rng.random((20, 40))
    b[:, 0] = np.nan
    dominated = ((a[:, None] >= a[..., None]) & (b[:, None] > b[..., None])).any(-1)
    np.testing.assert_array_equal(pareto_front(a, b), ~dominated & ~np.isnan(b))


def test_too_many_composites_are_refused():
    effect = np.random.default_rng(0).standard_normal((60, 41))
    names = {"metrics": [f"m{i}" for i in range(41)], "north_star": "m0"}
    archive = pr.Archive.from_arrays(effect, np.tile(np.eye(41), (60, 1, 1)), **names)
    with pytest.raises(pr.InputError, match="Lower `largest`"):
        decisions.rank_composites(archive)
