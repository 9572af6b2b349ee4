from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy import linalg, stats

import proxyrank as pr
from proxyrank.decisions import ProxyWarning
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.prediction import north_star_effect
from proxyrank.decisions.readings import Readings

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")


def known_model(sigma, slope_variance=0.0, df=4.0, null_share=0.0):
    slope = np.linalg.solve(sigma[1:, 1:], sigma[0, 1:])
    return EffectModel(
        mean=np.array([0.2, -0.1, 0.3])[: len(slope)],
        covariance=sigma[1:, 1:],
        coefficients=np.r_[0.5, slope],
        coefficient_covariance=np.diag([1e-12, *[slope_variance] * len(slope)]),
        residual_variance=sigma[0, 0] - slope @ sigma[0, 1:],
        null_share=null_share,
        tail_df=np.array([df]),
        tail_probability=np.ones(1),
    )


def predicted(model, effect, omega):
    sd = np.sqrt(np.diag(omega))
    readings = Readings(effect[None], (sd + 0 * effect)[None], (omega / np.outer(sd, sd))[None])
    return north_star_effect(model, readings, readings.completed(readings.correlation[0]))


def one(effect, omega):
    metrics = ["profit", "orders", "visits", "clicks"]
    return pr.Archive.from_arrays([effect], [omega], metrics=metrics, north_star="profit")


@pytest.mark.parametrize("null_share", [0, 0.4])
@pytest.mark.parametrize(
    "effect", [[np.nan, 3, -1, 2], [-2, 3, -1, 2], [4, np.nan, 9, np.nan], [5, *[np.nan] * 3]]
)
def test_matches_conditioning_the_joint_normal_at_each_scale(draw, effect, null_share):
    effect, sigma = np.array(effect), draw.sigma
    model, seen = known_model(sigma, null_share=null_share), np.isfinite(effect)
    scale = np.r_[0, stats.invgamma(2, scale=2).ppf((np.arange(40_000) + 0.5) / 40_000)]
    d = (effect - np.r_[0.5, model.mean])[seen]
    total = (scale[:, None, None] * sigma + draw.omega)[:, seen][:, :, seen]
    inverse, cross = np.linalg.inv(total), scale[:, None] * sigma[0, seen]
    weight = np.exp(-(inverse @ d @ d + np.linalg.slogdet(total)[1]) / 2)
    weight *= np.r_[null_share, np.full(40_000, (1 - null_share) / 40_000)]
    weight /= weight.sum()
    centre = 0.5 + np.vecdot(cross, inverse @ d)
    sd = np.sqrt(scale * sigma[0, 0] - np.vecdot(cross, np.matvec(inverse, cross)) + 1e-12)

    found = predicted(model, effect, draw.omega)
    assert found.mean[0] == pytest.approx(weight @ centre, abs=2e-3)
    assert found.probability_above(0)[0] == pytest.approx(
        weight @ stats.norm.sf(0, centre, sd), 1e-3
    )
    assert weight @ stats.norm.cdf(found.quantile(0.95), centre, sd) == pytest.approx(0.95, 1e-3)


def test_uncertain_slopes_add_their_variance(draw):
    effect, exact = np.array([np.nan, 3.2, -4.1, 0.3]), 1e-8 * draw.omega
    sure, unsure = (predicted(known_model(draw.sigma, v), effect, exact) for v in (0, 0.1))
    added = (unsure.variance - sure.variance)[0, 10:]
    assert added == pytest.approx(0.1 * (3**2 + 4**2), rel=1e-3)


def test_a_model_of_fewer_metrics_is_the_marginal_one(draw):
    part = known_model(draw.sigma).through(np.array([[2.0, 0, 0]]))
    assert part.slope == pytest.approx([1.6 / 4 / 2])
    assert part.residual_variance == pytest.approx(1 - 1.6**2 / 4)


@pytest.mark.parametrize("level", ["full", "pairs", "variances"])
def test_intervals_cover_and_predictions_are_to_scale(draw, level):
    """Coverage holds over archives. For any one, it varies with how well that shows the link."""
    new, truth = draw(1000, 3, level=level)
    proxies = [pr.choose(draw(600, s, level=level)[0], quick=True) for s in (0, 1, 2, 4)]
    for reading in (False, True):
        found = xr.concat([p.predict(new, use_north_star=reading) for p in proxies], "archive")
        assert 0.8 < np.mean((found["lower"] < truth) & (truth < found["upper"])) < 0.97
        assert 0.75 < np.mean([np.polyfit(mean, truth, 1)[0] for mean in found["mean"]]) < 1.3
        assert np.mean((found["mean"] - truth) ** 2) < 0.65 * np.var(truth)


def test_an_early_reading_is_used_through_the_covariance(proxy, draw):
    proxy = replace(proxy, model=known_model(draw.sigma))

    def mean(profit, clicks, omega=draw.omega):
        new = one([profit, 1, 1, clicks], omega)
        return proxy.predict(new, use_north_star=True)["mean"].item()

    assert mean(3, 0) > mean(np.nan, 0) + 0.1
    assert mean(3, 4) < mean(3, 0) - 0.1  # high clicks explain the reading as shared noise
    precise = draw.omega * np.outer([1e-3, 1, 1, 1], [1e-3, 1, 1, 1])
    assert mean(-1, 0, precise) == pytest.approx(-1, abs=0.01)


def test_an_early_reading_is_used_only_on_request(proxy, draw):
    given, absent = (proxy.predict(one([y, 1, 1, 0], draw.omega)) for y in (-30, np.nan))
    xr.testing.assert_identical(given, absent)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_measured_north_star_follows_its_predictive_distribution(past, draw, nonnegative):
    proxy = replace(
        pr.choose(past, nonnegative=nonnegative, quick=True), model=known_model(draw.sigma, df=200)
    )
    new = one([0.3, 2, -1, 3], draw.omega)
    found = proxy.north_star_reading(proxy.read(new, north_star=True))
    mixing = linalg.block_diag(1, proxy.weight if nonnegative else np.eye(3))
    total = mixing @ (draw.sigma + draw.omega) @ mixing.T
    slope = np.linalg.solve(total[1:, 1:], total[0, 1:])
    mean = 0.5 + slope @ mixing[1:, 1:] @ ([2, -1, 3] - proxy.model.mean)
    sd = np.sqrt(total[0, 0] - slope @ total[0, 1:])
    assert found.quantile(0.9)[0] == pytest.approx(stats.norm.ppf(0.9, mean, sd), abs=0.02)


def test_an_unknown_covariance_is_not_taken_as_zero(draw):
    proxy = pr.choose(draw(300, 2, level="variances")[0], candidates=["orders"], quick=True)
    proxy = replace(proxy, model=known_model(draw.sigma[:2, :2]))
    names = {"metrics": ["profit", "orders"], "north_star": "profit", "variance": [[1, 25]]}
    unknown = proxy.predict(pr.Archive.from_arrays([[0, 12]], **names), use_north_star=True)
    zero = proxy.predict(pr.Archive.from_arrays([[0, 12]], [[1, 0]], **names), use_north_star=True)
    assert unknown["upper"] - unknown["lower"] > 1.05 * (zero["upper"] - zero["lower"])
    assert "averages over" in unknown.attrs["notes"][-1]


def test_a_prediction_ignores_the_other_experiments_and_the_units(proxy, draw):
    new, unit = draw(20, 4)[0], np.array([1e-7, 1e5, 1, 1e-3])
    found = proxy.predict(new)
    xr.testing.assert_allclose(proxy.predict(new.take([7])), found.isel(experiment=[7]))
    rescaled = pr.choose(draw(600, 0, unit=unit)[0], quick=True).predict(draw(20, 4, unit=unit)[0])
    np.testing.assert_allclose(rescaled["upper"] / 1e-7, found["upper"], atol=0.03)


@pytest.mark.parametrize(
    ("effect", "noise", "reason"),
    [
        ([1, 1, 1], 1, ""),
        ([40, 1, 1], 1, "effect of 'orders'"),
        ([1, 1, 1], 1e4, "standard error of 'orders', 'visits' and 1 more"),
        ([5.5, -5.5, 7], 0.6, "an unusual combination of effects"),
    ],
)
def test_experiments_outside_the_archive_are_named(proxy, draw, effect, noise, reason):
    found = proxy.predict(one([np.nan, *effect], noise * draw.omega))
    assert found["outside"].item() == reason
    assert bool(found.attrs["warnings"]) == bool(reason)


def test_the_archive_cannot_confirm_its_own_proxy(proxy, past):
    with pytest.warns(ProxyWarning, match="Used to choose this proxy"):
        found = proxy.predict(past)
    assert not any(found["outside"].values)


def test_missing_metrics(proxy, draw):
    def from_only(name, effect):
        names = {"metrics": [name], "north_star": name}
        return proxy.predict(pr.Archive.from_arrays(effect, variance=[[1], [1]], **names))

    with pytest.raises(pr.InputError, match="none of the proxy's metrics"):
        from_only("sales", [[1], [2]])
    with pytest.warns(ProxyWarning, match="Predicted without some of"):
        found = from_only("orders", [[3], [np.nan]])
    assert found["mean"][0] == pytest.approx(3 * 1.6 / 5, abs=0.2)
    assert found["decision"].values.tolist() == ["ship", "cannot tell"]
