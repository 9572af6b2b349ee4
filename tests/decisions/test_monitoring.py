from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import proxyrank as pr
from proxyrank.decisions import sequential


def gaming(rows=slice(None)):
    def change(true):
        true[rows, 1] += 5

    return change


def immature(archive):
    effect = archive.data["effect"].where(archive.data["metric"] != "profit")
    return replace(archive, data=archive.data.assign(effect=effect))


def test_a_bayes_factor_is_the_ratio_of_two_normal_densities():
    rng = np.random.default_rng(0)
    r, x, a = rng.normal(size=30), rng.normal(size=(30, 3)), rng.normal(size=30)
    uncertainty = stats.wishart(5, 0.1 * np.eye(3), seed=0).rvs()
    null = np.eye(30) + x @ uncertainty @ x.T
    density = stats.multivariate_normal.logpdf
    expected = density(r, -0.9 * a, null + 0.09 * np.outer(a, a)) - density(r, 0 * a, null)
    found = sequential.log_bayes_factors(r, x, uncertainty, a[:, None], -0.9, 0.3)
    assert found[-1, 0] == pytest.approx(expected)


def test_a_sound_proxy_holds_and_covers(proxy, draw):
    found = proxy.check(draw(1000, 11)[0])
    assert (found.attrs["status"], found.attrs["suspect"]) == ("holds", "")
    assert found.attrs["coverage"] == pytest.approx(0.9, abs=0.03)


def test_the_delivered_gain_is_what_the_launches_truly_earned(proxy, draw):
    covered = []
    for seed in range(20):
        new, truth = draw(100, 20 + seed)
        found = proxy.check(new)
        earned = truth[found["ships"]].sum()
        covered.append(found.attrs["delivered_lower"] < earned < found.attrs["delivered_upper"])
    assert sum(covered) >= 16


def test_later_tests_change_no_earlier_evidence(proxy, draw):
    new = draw(90, 12, change=gaming(slice(40, None)), attributes={"team": np.arange(90) // 25})[0]
    early, late = (proxy.check(new.take(range(count)))["evidence"] for count in (45, 90))
    np.testing.assert_allclose(early, late[:45])


@pytest.mark.parametrize("start", [0, 200])
def test_a_gamed_metric_is_named_whenever_it_starts(proxy, draw, start):
    found = proxy.check(draw(start + 40, 13, change=gaming(slice(start, None)))[0])
    assert (found.attrs["status"], found.attrs["suspect"]) == ("broken", "orders")
    assert (found["evidence"][:start] < 20).all()


def test_drift_shows_before_any_north_star_matures(proxy, draw):
    gamed = proxy.check(immature(draw(30, 13, change=gaming())[0]))
    assert (gamed.attrs["status"], gamed.attrs["suspect"]) == ("too few", "orders")
    assert not proxy.check(immature(draw(300, 13)[0]))["drifted"].any()


def test_a_real_gain_is_no_break(proxy, draw):
    def better(true):
        true += draw.sigma[1]

    assert proxy.check(draw(100, 14, change=better)[0]).attrs["status"] == "holds"


def test_an_area_that_reverses_is_named(proxy, draw):
    def reverse(true):
        true[::4, 0] *= -1

    labels = {"team": np.tile(["offers", "a", "b", "c"], 100)}
    facts = proxy.check(draw(400, 15, change=reverse, attributes=labels)[0]).attrs
    assert (facts["status"], facts["area"]) == ("broken", "where team is 'offers'")


def test_the_experiments_that_chose_the_proxy_do_not_count(proxy, past, draw):
    assert proxy.check(past).attrs["status"] == "too few"
    new = draw(5, 16, experiments=list("abcde"))[0]
    both = xr.concat([past.data, new.data], "experiment", data_vars="minimal")
    xr.testing.assert_equal(proxy.check(pr.Archive(both)), proxy.check(new))
    assert proxy.check(new).attrs["status"] == "too few"


def test_they_are_known_after_rounding_and_count_once_they_have_matured(past):
    effect = past.data["effect"].copy()
    effect[500:, 0] = np.nan
    proxy = pr.choose(replace(past, data=past.data.assign(effect=effect)), quick=True)
    rounded = replace(past, data=past.data.assign(effect=past.data["effect"].round(2)))
    for later in (past, rounded):
        assert proxy.check(later)["experiment"].values.tolist() == past.experiments[500:]


def test_a_proxy_that_is_not_established_launches_nothing(proxy, draw):
    facts = replace(proxy, can_rank=False).check(draw(40, 13, change=gaming())[0]).attrs
    assert (facts["status"], facts["launches"]) == ("broken", 0)
    assert "not established" in facts["notes"][0]


def test_one_wild_test_raises_no_alarm(proxy, draw):
    def wild(true):
        true[20, :2] = -500, 8

    assert proxy.check(draw(60, 11, change=wild)[0]).attrs["status"] == "holds"


def test_repeating_an_arm_adds_no_evidence(proxy, draw):
    new = draw(20, 13, change=gaming())[0]
    repeated = proxy.check(new.take(np.arange(20).repeat(3)))["evidence"]
    np.testing.assert_allclose(repeated[::3], proxy.check(new)["evidence"])
