import numpy as np
import pandas as pd
import pytest

import proxyrank as pr
from proxyrank.decisions import Proxy

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")


def new_tests(parents=None, lower_is_better=(), **effects):
    table = pd.DataFrame(effects).assign(arm=lambda t: t.index.map("arm {}".format))
    table["experiment"] = parents or table.index.map("test {}".format)
    rows = table.melt(["experiment", "arm"], var_name="metric", value_name="effect").dropna()
    reading = {"need_north_star": False, "lower_is_better": lower_is_better}
    return pr.read_archive(rows.assign(variance=1), "profit", **reading)


def decided(proxy, new, **options):
    return proxy.predict(new, **options)["decision"].values.tolist()


def test_a_guardrail_blocks_unless_harm_is_ruled_out(proxy):
    new = new_tests(orders=[3, 3, 3, -3], uptime=[-0.35, -0.36, np.nan, -9])
    found = proxy.predict(new, guardrails={"Uptime": 2})
    assert found["decision"].values.tolist() == ["ship", "blocked", "blocked", "hold"]
    assert "'uptime' may fall by 2" in found["reason"].values[1]
    assert "not measured" in found["reason"].values[2]


def test_a_guardrail_follows_its_metrics_direction(proxy, draw, tmp_path):
    effects = {"orders": [3, 3], "clicks": [-1, 1]}
    declared = new_tests(lower_is_better=["clicks"], **effects)
    assert decided(proxy, declared, guardrails={"clicks": 1}) == ["ship", "blocked"]
    past = draw(600, 0, settings={"lower_is_better": ["clicks"]})[0]
    pr.choose(past, guardrails={"clicks": 1}, quick=True).save(tmp_path / "proxy.json")
    stored = Proxy.load(tmp_path / "proxy.json")
    assert decided(stored, new_tests(**effects)) == decided(stored, declared) == ["ship", "blocked"]
    assert decided(stored, declared, guardrails={"clicks": 3}) == ["ship", "ship"]
    assert decided(stored, new_tests(orders=[3])) == ["blocked"]


@pytest.mark.parametrize("guardrails", [{"uptme": 1}, {"orders": -1}, {"orders": np.nan}])
def test_a_bad_guardrail_is_refused(proxy, guardrails):
    with pytest.raises(pr.InputError):
        proxy.predict(new_tests(orders=[3]), guardrails=guardrails)


def test_only_the_best_arm_that_may_ship_does(proxy):
    new = new_tests(list("aaab"), orders=[2, 3, 4, 1], uptime=[0, 0, -5, 0])
    assert decided(proxy, new) == ["hold", "hold", "ship", "ship"]
    assert decided(proxy, new, guardrails={"uptime": 2}) == ["hold", "ship", "blocked", "ship"]


def test_a_test_that_failed_a_check_is_listed_as_invalid(proxy):
    arms = ["control", "b"] * 100 + ["control"] * 150 + ["b"] * 50
    orders = np.random.default_rng(0).normal(0, 7, 400)
    rows = pd.DataFrame({"experiment": np.repeat(["even", "uneven"], 200), "arm": arms})
    options = {"north_star": "profit", "need_north_star": False, "allocation": "equal"}
    found = proxy.predict(pr.summarize(rows.assign(orders=orders), **options)).to_pandas()
    assert found.index.tolist() == ["even", "uneven"]
    assert found["decision"]["uneven"] == "invalid" and np.isnan(found["mean"]["uneven"])
    assert "sample-ratio" in found["reason"]["uneven"]


def test_the_composites_standard_error_is_its_spread_over_repeats(proxy, draw):
    found = proxy.predict(draw(2000, 1, sigma=0 * draw.sigma)[0])
    assert np.std(found["composite"] / found["composite_se"]) == pytest.approx(1, abs=0.04)


def test_nonnegative_weights_bind_the_predictions(draw):
    sigma = np.array([[1, 1.4, 0, 0], [1.4, 4, 2.6, 0], [0, 2.6, 4, 0], [0, 0, 0, 4]])
    past = draw(600, 0, sigma)[0]
    free, bound = pr.choose(past, quick=True), pr.choose(past, nonnegative=True, quick=True)
    new = new_tests(orders=[1, 1, 2, -1], visits=[0, 4, np.nan, -4], clicks=[0, 0, np.nan, 0])
    assert decided(free, new) == ["ship", "hold", "ship", "ship"]
    assert decided(bound, new) == ["ship", "ship", "ship", "hold"]
    mean = bound.predict(new)["mean"].values
    assert mean[0] == pytest.approx(mean[1]) and mean[2] == pytest.approx(2 * 1.4 / 5, abs=0.2)
