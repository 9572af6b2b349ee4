import json
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import proxyrank as pr
from proxyrank.decisions import Proxy, ProxyWarning
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.prediction import north_star_effect
from proxyrank.decisions.readings import Readings

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")


def known_model(sigma, slope_variance=0.0, df=4.0, null_share=0.0):
    slope = np.linalg.solve(sigma[1:, 1:], sigma[0, 1:])
    return EffectModel(
        mean=np.array([0.2, -0.1, 0.3]),
        covariance=sigma[1:, 1:],
        coefficients=np.r_[0.5, slope],
        coefficient_covariance=np.diag([1e-12, *[slope_variance] * 3]),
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
@pytest.mark.parametrize("reading", [False, True])
def test_intervals_cover_and_predictions_are_to_scale(draw, level, reading):
    new, truth = draw(1000, 3, level=level)
    found = pr.choose(draw(600, 2, level=level)[0]).predict(new, use_north_star=reading)
    assert 0.8 < np.mean((found["lower"] < truth) & (truth < found["upper"])) < 0.97
    assert 0.75 < np.polyfit(found["mean"], truth, 1)[0] < 1.3
    assert np.mean((found["mean"] - truth) ** 2) < 0.65 * np.var(truth)


def test_an_early_reading_is_used_through_the_covariance(proxy, draw):
    proxy = replace(proxy, model=known_model(draw.sigma))

    def mean(profit, clicks):
        return proxy.predict(one([profit, 1, 1, clicks], draw.omega))["mean"].item()

    assert mean(3, 0) > mean(np.nan, 0) + 0.1
    assert mean(3, 4) < mean(3, 0) - 0.1  # high clicks explain the reading as shared noise
    precise = draw.omega * np.outer([1e-3, 1, 1, 1], [1e-3, 1, 1, 1])
    assert proxy.predict(one([-1, 1, 1, 0], precise))["mean"].item() == pytest.approx(-1, abs=0.01)


def test_an_unknown_covariance_is_not_taken_as_zero(draw):
    proxy = pr.choose(draw(300, 2, level="variances")[0])
    names = {"metrics": ["profit", "orders"], "north_star": "profit", "variance": [[1, 9]]}
    unknown = proxy.predict(pr.Archive.from_arrays([[0, 9]], **names))
    zero = proxy.predict(pr.Archive.from_arrays([[0, 9]], [[1, 0]], **names))
    assert unknown["upper"] - unknown["lower"] > 1.05 * (zero["upper"] - zero["lower"])
    assert "averages over" in unknown.attrs["notes"][-1]


def test_a_prediction_ignores_the_other_experiments_and_the_units(proxy, draw):
    new, unit = draw(20, 4)[0], np.array([1e-7, 1e5, 1, 1e-3])
    found = proxy.predict(new)
    xr.testing.assert_allclose(proxy.predict(new.take([7])), found.isel(experiment=[7]))
    rescaled = pr.choose(draw(600, 0, unit=unit)[0]).predict(draw(20, 4, unit=unit)[0])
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


def test_new_data_are_turned_the_way_the_archive_was(proxy):
    rows = {"experiment": "a", "metric": ["profit", "orders"], "effect": [1, -3], "variance": 1}
    table = pd.DataFrame(rows | {"covariance": [1, -0.3]})
    flipped = replace(proxy, lower_is_better=["orders"])
    declared = flipped.predict(pr.read_archive(table, "profit", lower_is_better=["orders"]))
    xr.testing.assert_allclose(flipped.predict(pr.read_archive(table, "profit")), declared)
    assert declared["mean"] > 0.5


def test_a_saved_proxy_predicts_alike_and_without_jax(proxy, draw, tmp_path):
    new, path = draw(5, 5)[0], tmp_path / "proxy.json"
    proxy.save(path)
    new.save(tmp_path / "new.nc")
    xr.testing.assert_identical(Proxy.load(path).predict(new), proxy.predict(new))
    script = (
        "import sys; from proxyrank.cli import main;"
        "main(['predict', 'proxy.json', 'new.nc', '--format', 'json'], standalone_mode=False);"
        "assert 'jax' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    means = [row["mean"] for row in json.loads(printed)["experiments"]]
    assert means == pytest.approx(proxy.predict(new)["mean"].values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"format_version": None}, "no format version"),
        ({"proxyrank_kind": "design"}, "holds a saved design"),
        ({"weight": [1.0]}, "not a whole proxy"),
        ({"span": [None, 1]}, "not a whole proxy"),
        ({"model": {}}, "not a whole proxy"),
    ],
)
def test_a_damaged_file_is_refused(proxy, tmp_path, change, message):
    proxy.save(path := tmp_path / "proxy.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(pr.InputError, match=message):
        Proxy.load(path)


def test_a_saved_proxy_keeps_its_ship_rule(past, proxy, draw, tmp_path):
    new, rule = draw(100, 5)[0], {"cost": 0.3, "probability": 0.7}
    pr.choose(past, **rule).save(path := tmp_path / "proxy.json")
    loaded = Proxy.load(path)
    assert loaded.threshold() == proxy.threshold(**rule) != proxy.threshold()
    with warnings.catch_warnings(action="ignore"):  # some of so many lie outside the archive
        kept, given, free = loaded.predict(new), proxy.predict(new, **rule), proxy.predict(new)
    xr.testing.assert_identical(kept, given)
    assert (kept["decision"] == "ship").sum() < (free["decision"] == "ship").sum()
    assert loaded.rule(cost=0) == (0, 0.7)
