import json
import re
from functools import partial

import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main


@pytest.fixture(autouse=True)
def short_fit(monkeypatch):
    monkeypatch.setattr(pr.models, "fit", partial(pr.models.fit, draws=50, rounds=1))


def test_demo_shows_the_posterior_beside_the_truth_and_keeps_its_archive(tmp_path):
    saved = tmp_path / "demo.nc"
    result = CliRunner().invoke(main, ["demo", "--save", str(saved)], catch_exceptions=False)
    assert "simulated archive" in result.stdout
    assert re.search(r"P\(best\).*true ρ +ols_r +re_rho", result.stdout)
    assert float(re.search(r"posterior +([\d.]+)%", result.stdout)[1]) > 70
    assert len(pr.read_archive(saved).candidates) == 69


def test_demo_as_json_is_one_document():
    result = CliRunner().invoke(main, ["demo", "--format", "json"], catch_exceptions=False)
    document = json.loads(result.stdout)
    assert {row["candidate"] for row in document["candidates"]} == set(document["truth"])
    losses = {row["estimator"]: row["pair_accuracy"] for row in document["losses"]}
    assert document["simulated"]
    assert losses["posterior"] > 0.7
