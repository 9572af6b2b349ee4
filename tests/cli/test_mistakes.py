"""What users get wrong at the command line: each exits 2, names the place, and harms no file."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    effects = pd.DataFrame(
        {
            "experiment": np.repeat(list("abcde"), 2),
            "metric": ["profit", "clicks"] * 5,
            "effect": np.random.default_rng(0).normal(size=10),
            "variance": 0.1,
            "covariance": [0.1, 0.05] * 5,
        }
    )
    tables = {
        "effects": effects,
        "negative": effects.assign(variance=[0.1, 0.1, 0.1, -0.2] + [0.1] * 6),
        "impossible": effects.replace({"covariance": {0.05: 9}}),
        "twice": pd.concat([effects, effects[3:4]]),
        "two": effects[:4],
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    pr.read_archive(effects).save("archive.nc")
    (tmp_path / "proxy.json").write_text('{"proxyrank_kind": "proxy"}')
    (tmp_path / "folder.nc").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rank negative.csv --north-star profit", "negative.csv line 5: variance of 'clicks'"),
        ("rank impossible.csv", "impossible.csv line 3: covariance of 'clicks'"),
        ("rank twice.csv", "is a duplicate of twice.csv line 5. Delete"),
        ("rank effects.csv --north-star revenue", "Choose one of 'profit', 'clicks'"),
        ("diagnose two.csv", "needs at least 3"),
        ("choose absent.csv", "no file at absent.csv"),
        ("sweep archive.nc", "Rank it as it is"),
        ("summarize effects.csv --north-star profit --out a.nc", "column with `--arm`"),
        ("summarize effects.csv --north-star profit --out folder.nc", "is a directory"),
        ("report archive.nc --out absent/report.html", "there is no folder absent"),
        ("choose archive.nc --plot proxy.jpg", ".png or .svg or .pdf"),
        ("rank archive.nc --out archive.nc", "holds a saved archive, which would be lost"),
        ("rank effects.csv --out archive.nc", "holds a saved archive, which would be lost"),
        ("simulate archive.nc --out archive.nc", "holds a saved archive, which would be lost"),
        ("variance two.csv --target sampling=0.01 --out two.csv", "ending in .json"),
        ("variance --target sampling=0.01 --out proxy.json", "holds a saved proxy"),
        ("simulate --preset bibaut --plots two.csv/figures", "Not a directory: 'two.csv/figures'"),
    ],
)
def test_a_mistake_is_named(folder, command, message):
    def contents():
        return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    before = contents()
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert contents() == before


def test_an_experiment_that_a_mistyped_name_splits_is_named(folder):
    table = pd.read_csv("effects.csv")
    table.loc[0, "experiment"] = "aa"
    table.to_csv("typo.csv", index=False)
    command = "rank typo.csv --north-star profit --estimator ols_r"
    notes = CliRunner().invoke(main, command.split(), catch_exceptions=False).stderr
    assert "in 'a': there is no usable effect on 'profit'" in notes
    assert "in 'aa': there is no usable effect on any candidate" in notes
