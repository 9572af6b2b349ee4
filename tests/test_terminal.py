"""What the command line looks like."""

import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from proxyrank.cli import COMMANDS, main
from proxyrank.cli.text_tables import print_table


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_examples(name):
    assert f"  proxyrank {name}" in CliRunner().invoke(main, [name, "--help"]).stdout


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "proxyrank", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "summarize" in result.stdout
    assert "click" in result.stderr and "numpy" not in result.stderr


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_table_fits_with_its_cells_whole(width, capsys):
    scores = {f"score of kind {i}": [f"+0.{i}0 to +0.{i}9", "undefined"] for i in range(1, 9)}
    print_table(pd.DataFrame({"rank": [1, 2], "candidate": ["売上", "b"], **scores}), None, width)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= width
    for first, _ in scores.values():
        assert sum("売上" in line and first in line for line in lines) == 1
