"""Directions, names and definitions: what is printed applies to the metrics as measured."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import proxyrank as pr
from proxyrank import decisions

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")

MADE = {"relative": True, "ratios": {}, "winsorize": {}, "covariates": {}}


@pytest.fixture(scope="module")
def turned(draw):
    """`past` again, as if orders had been measured with the other sign and declared so."""
    return draw(600, 0, settings={"lower_is_better": ["orders"], **MADE})[0]


@pytest.fixture(scope="module")
def turned_proxy(turned):
    return pr.choose(turned, quick=True)


def table(effects, **reading):
    rows = {"experiment": "a", "metric": list(effects), "effect": list(effects.values())}
    return pr.read_archive(
        pd.DataFrame(rows).assign(variance=1), "profit", need_north_star=False, **reading
    )


def test_weights_apply_to_the_metrics_as_measured(turned, turned_proxy, proxy, tmp_path):
    assert turned_proxy.weights["orders"] == -proxy.weights["orders"] < 0
    raw = {"orders": 3, "visits": 1, "clicks": -1}
    found = turned_proxy.predict(table(raw))
    assert found["composite"].item() == pytest.approx(turned_proxy.weights @ pd.Series(raw))
    assert found["decision"] == "hold"
    turned_proxy.save(path := tmp_path / "proxy.json")
    assert json.loads(path.read_text())["weights"] == turned_proxy.weights.to_dict()
    assert decisions.Proxy.load(path).weights.equals(turned_proxy.weights)
    assert (decisions.compare_weights(turned, quick=True)["weight"].sel(metric="orders") < 0).all()


@pytest.mark.parametrize("declared", [["orders"], ["visits"], ["orders", "clicks"]])
def test_no_declared_direction_changes_a_prediction(turned_proxy, declared):
    raw = {"orders": -3, "visits": 1, "clicks": -1}
    found = turned_proxy.predict(table(raw, lower_is_better=declared))
    xr.testing.assert_equal(found, turned_proxy.predict(table(raw)))
    assert found["decision"] == "ship"


def test_arrays_must_say_which_way_up_they_are(turned_proxy, draw):
    with pytest.raises(pr.InputError, match="do not say whether their signs were changed"):
        turned_proxy.predict(draw(3, 1)[0])


def test_a_north_star_where_lower_is_better_is_predicted_as_measured(proxy, draw):
    falling = pr.choose(draw(600, 0, settings={"lower_is_better": ["profit"]})[0], quick=True)
    ours, usual = (each.predict(table({"orders": 3})) for each in (falling, proxy))
    assert ours["upper"] == pytest.approx(-usual["lower"])
    assert ours["p_positive"] == pytest.approx(1 - usual["p_positive"]) and ours["mean"] < 0
    assert ours["decision"] == "ship" and "fall in the north star" in ours.attrs["rule"]


def test_a_composite_of_the_archive_is_written_out_as_measured(turned, draw):
    recipe = pd.DataFrame({"orders": [2.0], "visits": [1.0]}, ["index"])
    proxy = pr.choose(turned.with_composites(recipe), candidates=["index"], quick=True)
    assert (proxy.formula / proxy.weight).to_dict() == pytest.approx({"orders": -2, "visits": 1})
    new = draw(3, 1, settings={"lower_is_better": []})[0]
    by_hand = new.effect.to_pandas()[proxy.formula.index] @ proxy.formula
    np.testing.assert_allclose(proxy.predict(new)["composite"], by_hand)


def test_an_equal_weight_composite_is_named_as_measured(turned):
    names = decisions.equal_weight_composites(
        turned, ["visits", "orders", "clicks"], largest=2
    ).index
    assert names.tolist() == ["visits - orders", "visits + clicks", "- orders + clicks"]


def test_names_match_whatever_their_case(turned_proxy, tmp_path):
    table({"Orders": -3, "VISITS": 1}, lower_is_better=["Orders"]).save(tmp_path / "new.nc")
    found = turned_proxy.predict(pr.Archive.load(tmp_path / "new.nc"))
    xr.testing.assert_equal(found, turned_proxy.predict(table({"orders": -3, "visits": 1})))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relative": False}, "an absolute difference, where it should be a relative lift"),
        ({"ratios": {"visits": ["pages", "days"]}}, "'visits' is the ratio 'pages/days'"),
        ({"winsorize": {"clicks": [0, 0.99]}}, "'clicks' is capped"),
    ],
)
def test_another_definition_is_refused(turned_proxy, draw, change, message):
    new = draw(3, 1, settings={"lower_is_better": [], **MADE, **change})[0]
    with pytest.raises(pr.InputError, match=message):
        turned_proxy.predict(new)


def test_readings_from_another_day_are_refused(draw):
    proxy = pr.choose(draw(600, 0, settings={"snapshot": 7.0})[0], quick=True)
    assert proxy.predict(draw(3, 1, settings={"snapshot": "7"})[0])["mean"].notnull().all()
    with pytest.raises(pr.InputError, match="--snapshot 7`"):
        proxy.predict(draw(3, 1, settings={"snapshot": 3})[0])


def test_what_leaves_the_used_metrics_meaning_alone_is_accepted(turned_proxy, draw):
    change = {"covariates": {"visits": "before"}, "winsorize": {"profit": [0, 0.99]}}
    same, other = (
        draw(3, 1, settings={"lower_is_better": [], **MADE, **c})[0] for c in ({}, change)
    )
    xr.testing.assert_identical(turned_proxy.predict(same), turned_proxy.predict(other))


@pytest.mark.parametrize("unit", [100, 0.01])
def test_a_table_in_other_units_decides_nothing(proxy, draw, unit):
    found = proxy.predict(draw(5, 1, unit=np.array([1, unit, 1, 1]))[0])
    assert set(found["decision"].values) == {"cannot tell"}
    assert "'orders' is far from any in the archive" in found["reason"].values[0]
