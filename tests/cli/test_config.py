"""Options from a TOML file."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main

SETTINGS = """
north-star = "profit"
lower_is_better = ["returns"]
seed = 3

[summarize]
experiment = "test"
control = 0
out = "archive.nc"
relative = true
ratio = { rate = "returns/orders" }
winsorize = { profit = [0.05, 0.95] }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).gamma(5, size=(200, 3))
    rows = pd.DataFrame(values, columns=["profit", "orders", "returns"])
    rows.assign(test=np.repeat(["a", "b"], 100), arm=[0, 1] * 100).to_csv("rows.csv", index=False)
    (tmp_path / "shop.toml").write_text(SETTINGS)
    return tmp_path


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "line", ["--config shop.toml summarize rows.csv", "summarize rows.csv --config shop.toml"]
)
def test_a_file_stands_for_the_options_typed_out(line):
    typed = run(
        "summarize rows.csv --north-star profit --lower-is-better returns --experiment test "
        "--control 0 --relative --ratio rate=returns/orders --winsorize profit=0.05,0.95 --out a.nc"
    )
    assert typed.exit_code == run(line).exit_code == 0
    assert pr.read_archive("archive.nc").data.identical(pr.read_archive("a.nc").data)


def test_the_command_line_overrides_the_file():
    run("summarize rows.csv --config shop.toml --north-star orders")
    assert pr.read_archive("archive.nc").north_star == "orders"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("north-str = 'profit'", "shop.toml: there is no option 'north-str'. Did you mean"),
        ("[choose]\nfolds = 2", "under [choose]: there is no option 'folds'"),
        ("relative = 'no'", "shop.toml: relative takes true or false"),
        ("cost = ", "shop.toml is not TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named(folder, text, message):
    (folder / "shop.toml").write_text(text)
    result = run("summarize rows.csv --config shop.toml")
    assert result.exit_code == 2 and message in result.stderr
