import json
from io import StringIO
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner

from proxyrank.cli import main
from proxyrank.report.blocks import Alert, Picture
from proxyrank.report.decisions import section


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
    past.take(range(300)).save(tmp_path / "a.nc")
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


def test_the_report_section(past, unrelated, draw):
    def blocks(archive):
        return list(section(SimpleNamespace(archive=archive, seed=0)))

    assert sum(isinstance(block, Picture) for block in blocks(past)) == 3
    assert [type(block) for block in blocks(unrelated)] == [Alert]
    assert str(blocks(draw(300, 2, level="variances")[0])).count("Not run") == 3


def test_the_report_of_a_large_archive_resamples_less(past, monkeypatch):
    monkeypatch.setattr("proxyrank.report.decisions.RESAMPLING_WORK", 1)
    assert "over 10 resamples" in str(list(section(SimpleNamespace(archive=past, seed=0))))
