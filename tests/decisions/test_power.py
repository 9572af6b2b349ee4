import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main

Z = 1.959964


@pytest.fixture(scope="module")
def sized(draw):
    """For tests of 1,000 units, from past tests so large that they leave little doubt."""
    counts = dict.fromkeys(["treatment_units", "control_units"], np.full(2000, 50_000))
    past = draw(2000, 0, 100 * draw.sigma, unit=np.full(4, 0.1), attributes=counts)[0]
    return pr.choose(past, size=0.01, quick=True)


def detected(proxy, draw, gain, units):
    """Of simulated tests with this true gain, the shares that the proxy and the north star find."""
    rng, zero = np.random.default_rng(0), np.zeros(4)
    true = rng.multivariate_normal(zero, draw.sigma, 50_000)
    true += np.outer(gain - true[:, 0], draw.sigma[0] / draw.sigma[0, 0])
    omega = draw.omega * 1000 / units
    effect = true + rng.multivariate_normal(zero, omega, len(true))
    weights = np.array([[0, *proxy.weights], [1, 0, 0, 0]])
    return np.mean(effect @ weights.T > Z * np.sqrt(np.diag(weights @ omega @ weights.T)), 0)


@pytest.mark.parametrize(("gain", "power"), [(1, 0.8), (1.5, 0.8), (2, 0.9), (0.7, 0.5)])
def test_simulated_tests_reach_the_stated_power(sized, draw, gain, power):
    found = sized.power(gain, power=power, units_per_day=100)
    for i, units in enumerate(found["units"].values):
        assert detected(sized, draw, gain, units)[i] == pytest.approx(power, abs=0.03)
        alarms = detected(sized, draw, 0, units)[i]
        assert found["false_alarm"][i] == pytest.approx(alarms, abs=0.03)
    np.testing.assert_allclose(found["days"], found["units"] / 100)


def test_from_noisy_archives_the_stated_power_is_reached_on_average(draw):
    proxies = [pr.choose(draw(1000, seed)[0], quick=True) for seed in range(6)]
    needs = [proxy.power(1.2, median_units=1000)["units"].values[0] for proxy in proxies]
    reached = [detected(p, draw, 1.2, units)[0] for p, units in zip(proxies, needs, strict=True)]
    assert np.mean(reached) == pytest.approx(0.8, abs=0.03)


def test_the_smallest_effect_is_detected_with_the_stated_power(sized, draw):
    for i, gain in enumerate(sized.power(units=3000)["smallest_effect"].values):
        assert detected(sized, draw, gain, 3000)[i] == pytest.approx(0.8, abs=0.03)


def test_an_imperfect_proxy_has_a_ceiling(sized, draw):
    found = sized.power(0.3)
    assert np.isinf(found["units"][0]) and np.isfinite(found["units"][1])
    assert found.attrs["ceiling"] == pytest.approx(detected(sized, draw, 0.3, 1e12)[0], abs=0.03)
    assert found.attrs["floor"] > 0.3


def test_the_size_that_the_proxy_was_chosen_for_changes_no_need(past):
    small, large = (
        pr.choose(past, candidates=["orders"], size=s, quick=True).power(1.5) for s in (0.5, 4)
    )
    np.testing.assert_allclose(small["size"], large["size"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": -1}, "positive number"),
        ({"power": 80}, "between 0 and 1"),
        ({"units": 500}, "--median-units"),
    ],
)
def test_bad_options_are_refused(proxy, options, message):
    with pytest.raises(pr.InputError, match=message):
        proxy.power(**options)


def test_the_command(proxy, tmp_path):
    replace(proxy, units=1000.0).save(path := str(tmp_path / "proxy.json"))
    words = ["power", path, "--effect", "0.1", "--units-per-day", "10"]
    assert "No test that is read by this proxy detects" in CliRunner().invoke(main, words).stdout
    own, star = json.loads(CliRunner().invoke(main, [*words, "--format", "json"]).stdout)["rows"]
    assert own["days"] is None
    assert star["days"] == pytest.approx(100 * 4 * (2.8016 / 0.1) ** 2, rel=0.05)
