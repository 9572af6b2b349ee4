import json
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import proxyrank as pr
from proxyrank.decisions import Proxy

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")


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
        ({"weights": {"orders": 1.0}}, "not a whole proxy"),
        ({"span": [None, 1]}, "not a whole proxy"),
        ({"guardrails": {"orders": "wide"}}, "not a whole proxy"),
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
    pr.choose(past, **rule, quick=True).save(path := tmp_path / "proxy.json")
    loaded = Proxy.load(path)
    assert loaded.threshold() == proxy.threshold(**rule) != proxy.threshold()
    with warnings.catch_warnings(action="ignore"):  # some of so many lie outside the archive
        kept, given, free = loaded.predict(new), proxy.predict(new, **rule), proxy.predict(new)
    xr.testing.assert_identical(kept, given)
    assert (kept["decision"] == "ship").sum() < (free["decision"] == "ship").sum()
    assert loaded.rule(cost=0) == (0, 0.7)


def test_a_proxy_that_release_0_2_0_stored():
    """It was chosen from simulated tests. Never write it again: migrate it."""
    proxy = Proxy.load(Path(__file__).parents[1] / "stored/0.2.0/proxy.json")
    assert proxy.weights.to_dict() == pytest.approx(
        {"orders": 0.56558, "complaints": -0.32328}, 1e-4
    )
    assert proxy.threshold().value == pytest.approx(0.0804, abs=1e-3)
    rows = pd.DataFrame(
        {
            "experiment": ["a", "a", "b", "b", "c", "c"],
            "domain": ["cart"] * 4 + ["offers"] * 2,
            "metric": ["orders", "complaints"] * 3,
            "effect": [1, -0.5, 2, 0.8, 1, -0.5],
            "variance": 0.13,
        }
    )
    found = proxy.predict(pr.read_archive(rows, "profit", need_north_star=False)).to_pandas()
    assert found["decision"].tolist() == ["ship", "blocked", "cannot tell"]
    assert found.loc["a", ["mean", "lower"]].tolist() == pytest.approx([0.7364, -0.0927], abs=1e-3)
    assert proxy.power(1)["units"][0] == pytest.approx(1570, rel=0.01)
