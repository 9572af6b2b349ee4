"""What the command line looks like."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import COMMANDS, main, printing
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


def test_help_groups_the_commands_by_job():
    printed = CliRunner().invoke(main, ["--help"]).stdout
    assert re.search(r"Decide with it:\n  choose .*\n  predict ", printed)
    assert all(f"\n  {name} " in printed for name in COMMANDS)


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_escapes_in_names_never_reach_the_terminal(output_format, tmp_path):
    name = "a\x1b]0;title\x07\x1b[2J\x9b1m\u202e"
    effect = np.random.default_rng(0).normal(size=(9, 2))
    names = {"metrics": ["profit", name], "north_star": "profit"}
    pr.Archive.from_arrays(effect, variance=0 * effect + 0.1, **names).save(tmp_path / "a.nc")
    words = ["sweep", str(tmp_path / "a.nc"), "--format", output_format]
    result = CliRunner().invoke(main, words, color=True)
    assert "a1m" in result.stdout  # a name loses its escapes when it is read
    assert not set(result.output) & set("\x1b\x07\x9b\u202e")
    if output_format == "json":
        assert json.loads(result.stdout)[0]["candidate"] == "a1m"


def test_notes_and_paragraphs_spell_out_escapes(capsys):
    printing.note("a\x1b]0;title\x07")
    printing.print_paragraph(["a\x1b]0;title\x07"])
    assert tuple(capsys.readouterr()) == ("a\\u001b]0;title\\u0007\n",) * 2
