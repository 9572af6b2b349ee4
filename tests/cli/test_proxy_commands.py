import json
import re
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from proxyrank.cli import main
from proxyrank.cli.fitting import fit
from proxyrank.decisions import Proxy


@pytest.fixture(autouse=True)
def short_fits(monkeypatch, without_sampling, past, past_posterior):
    def shared_or_short(archive, **options):
        same = archive.effect.equals(past.effect)
        return past_posterior if same else fit(archive, draws=100, rounds=1, **options)

    monkeypatch.setattr("proxyrank.cli.choose.fit", shared_or_short)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_choose_then_predict_from_a_table_without_the_north_star(past, tmp_path):
    archive, saved, new = (tmp_path / name for name in ("a.nc", "proxy.json", "new.csv"))
    past.save(archive)
    chosen = run("choose", archive, "--cost", 0.2, "--out", saved, "--format", "json")
    document = json.loads(chosen.stdout)
    assert document["threshold"]["value"] == pytest.approx(0.2, abs=0.2)
    assert max(document["weights"], key=document["weights"].get) == "orders"
    assert len(document["backtest"]["rows"]) == 8

    new.write_text("experiment,metric,effect,se\nup,orders,3,1\ndown,orders,-3,1\nwild,orders,90,1")
    result = run("predict", saved, new, "--format", "csv", "--plot", tmp_path / "p.png")
    assert pd.read_csv(StringIO(result.stdout))["decision"].tolist() == ["ship", "hold", "ship"]
    assert "extrapolates: 'wild'" in result.stderr
    assert (tmp_path / "p.png").stat().st_size > 5000
    assert run("predict", new, saved).exit_code == 2


def test_choose_prints_tables(past, tmp_path):
    past.save(tmp_path / "a.nc")
    printed = run("choose", tmp_path / "a.nc", "--composites", "--cost", 99).stdout
    for text in ("No threshold exists", "limlk", "gain per ship", "Pareto front"):
        assert text in " ".join(printed.split())


def test_choose_names_no_proxy_when_the_archive_cannot_rank(unrelated, tmp_path):
    unrelated.save(tmp_path / "a.nc")
    printed = run("choose", tmp_path / "a.nc").stdout
    assert printed.startswith("Cannot tell") and "orders" not in printed
    assert (
        json.loads(run("choose", tmp_path / "a.nc", "--format", "json").stdout)["weights"] is None
    )


def test_the_printed_rule_applies_to_the_metrics_as_measured(draw, tmp_path):
    draw(600, 0, settings={"lower_is_better": ["orders"]})[0].save(archive := tmp_path / "a.nc")
    printed = run("choose", archive, "--no-backtest", "--out", tmp_path / "p.json").stdout
    weights = {m: float(w) for w, m in re.findall(r"(\S+) × effect on (\w+)", printed)}
    proxy = Proxy.load(tmp_path / "p.json")
    assert weights == pytest.approx(proxy.weights.to_dict(), rel=1e-3) and weights["orders"] < 0
    threshold = float(re.search(r"ship if composite > (\S+)", printed)[1])
    assert threshold == pytest.approx(proxy.threshold().value, rel=1e-3)
    assert len(re.findall(r"^orders \(lower is better\) +-", printed, re.MULTILINE)) == 2
    table = run("rank", archive, "--estimator", "ols_r", "--format", "csv").stdout
    assert pd.read_csv(StringIO(table)).query("lower_is_better")["candidate"].item() == "orders"


def test_choose_says_when_a_definition_seems_to_have_changed(
    past, past_posterior, monkeypatch, tmp_path
):
    monkeypatch.setattr("proxyrank.cli.choose.fit", lambda *_, **__: past_posterior)
    variance = past.data["variance"].copy()
    variance[300:, 2] *= 25
    days = np.datetime64("2024-01-01") + np.arange(600)
    data = past.data.assign(variance=variance).assign_coords(date=("experiment", days))
    replace(past, data=data).save(tmp_path / "a.nc")
    assert (
        "definition of 'visits' seems" in run("choose", tmp_path / "a.nc", "--no-backtest").stderr
    )


def test_check_exits_with_3_when_the_proxy_is_broken(proxy, draw, tmp_path):
    def gamed(true):
        true[:, 1] += 5

    proxy.save(saved := tmp_path / "proxy.json")
    days = {"date": np.datetime64("2025-01-01") + np.arange(40)}
    draw(40, 11, attributes=days)[0].save(tmp_path / "sound.nc")
    draw(40, 11, attributes=days, change=gamed)[0].save(tmp_path / "gamed.nc")
    sound = run("check", saved, tmp_path / "sound.nc", "--format", "json")
    assert sound.exit_code == 0
    assert json.loads(sound.stdout).items() >= {"status": "holds", "suspect": None}.items()
    broken = run("check", saved, tmp_path / "gamed.nc", "--plot", tmp_path / "check.svg")
    assert broken.exit_code == 3 and "most to blame is 'orders'" in " ".join(broken.stdout.split())
    assert "suspect: orders" in (tmp_path / "check.svg").read_text()
