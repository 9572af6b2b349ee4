"""Archives in each stored format. Never write these files again: migrate them."""

from pathlib import Path

import pytest

import proxyrank as pr
from proxyrank.archive import Cause

STORED = Path(__file__).parents[1] / "stored"


def test_format_1_gains_causes_and_a_design():
    archive = pr.read_archive(STORED / "0.1.0/archive.nc")
    assert [line.cause for line in archive.ledger] == [Cause.TOO_FEW_UNITS]
    assert archive.estimates.degrees_of_freedom[0] == pytest.approx(398)
    assert archive.estimates.control_share[0] == 0.5
    assert archive.settings.definition("orders").winsorize == ((0, 1),)


def test_format_2():
    archive = pr.read_archive(STORED / "0.2.0/archive.nc")
    assert archive.effect[0].values == pytest.approx([0.12351, 0.195, -0.475, 0.01011], abs=1e-5)
    assert [(line.experiment, line.cause) for line in archive.invalid] == [
        ("test-5", Cause.SAMPLE_RATIO)
    ]
    assert archive.settings.strata == ("week",)
    assert archive.settings.definition("rate").winsorize == ((0, 0.95), (0, 1))
    assert archive.settings.caps["orders"]["test-0"] == (0.0, 5.0)
