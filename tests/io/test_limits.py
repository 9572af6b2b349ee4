"""Input past a limit is refused within seconds, in a process that has little memory."""

import numpy as np
import pandas as pd
import pytest

import proxyrank as pr


def many_metrics(path):
    index = pd.MultiIndex.from_product([range(10), range(20_000)], names=["experiment", "metric"])
    pd.DataFrame({"effect": 0.5, "se": 1}, index).to_csv(path)
    return "rank", "20,000 metrics, and the limit is 2,000"


def wide(path, columns, rows):
    values = pd.DataFrame(np.random.default_rng(0).integers(9, size=(rows, columns)))
    values.assign(experiment=values.index // 2, arm=values.index % 2).to_csv(path, index=False)


def many_columns(path):
    wide(path, 3000, 200)
    return "summarize", "metrics, and the limit is 1,000"


def many_groups(path):
    wide(path, 900, 400)
    return "summarize", "groups of experiment, arm, stratum and fold, the limit at 900 metrics"


@pytest.mark.parametrize("write", [many_metrics, many_columns, many_groups])
def test_refused_cheaply(tmp_path, write, run_limited):
    command, message = write(tmp_path / "input.csv")
    words = [command, tmp_path / "input.csv", "--north-star", "0"]
    words += ["--control", "0", "--out", tmp_path / "a.nc"] * (command == "summarize")
    result = run_limited(*words, DATA=2**30, CPU=10)
    assert result.returncode == 2
    assert message in result.stderr


def test_an_archive_too_large_to_fit_is_refused_cheaply(tmp_path, run_limited):
    effect = np.random.default_rng(0).standard_normal((21_000, 101))
    names = {"metrics": [f"m{j}" for j in range(101)], "north_star": "m0"}
    pr.Archive.from_arrays(effect, variance=1 + 0 * effect, **names).save(tmp_path / "a.nc")
    result = run_limited("rank", tmp_path / "a.nc", DATA=2**30, CPU=10)
    assert result.returncode == 2
    assert "limit is 2,000,000" in result.stderr
