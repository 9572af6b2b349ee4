"""`like` makes new rows' metrics as an archive's were made."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.archive import Cause
from proxyrank.cli import main

OPTIONS = {
    "experiment": "test",
    "arm": "group",
    "control": "old",
    "north_star": "profit",
    "unit": "customer",
    "ratios": {"rate": ("orders", "visits")},
    "covariates": {"Orders": "before"},
    "winsorize": {"orders": 0.95},
    "blank_as_zero": ["visits"],
    "lower_is_better": ["visits"],
    "strata": ["week"],
    "relative": True,
    "salt": "pepper",
}


@pytest.fixture
def rows(units):
    rows = units.rename(columns={"experiment": "test", "arm": "group"}).replace("control", "old")
    return rows.assign(before=rows["orders"] + np.sin(rows.index), week=rows.index % 2)


def test_like_repeats_every_option(rows, assert_same, tmp_path):
    pr.summarize(rows[:1000], **OPTIONS).save(tmp_path / "old.nc")
    rows[1000:].assign(extra=1.5).rename(columns=str.upper).to_csv(
        tmp_path / "new.csv", index=False
    )
    paths = [tmp_path / "new.csv", "--like", tmp_path / "old.nc", "--out", tmp_path / "new.nc"]
    assert CliRunner().invoke(main, ["summarize", *map(str, paths)]).exit_code == 0
    new, expected = pr.read_archive(tmp_path / "new.nc"), pr.summarize(rows[1000:], **OPTIONS)
    assert [name.lower() for name in new.metrics] == expected.metrics
    np.testing.assert_allclose(new.folds.covariance, expected.folds.covariance)
    assert_same(pr.summarize(rows[1000:], like=pr.Archive.load(tmp_path / "old.nc")), expected)


def test_a_metric_that_cannot_be_made_alike_is_named(rows):
    archive = pr.summarize(rows, **OPTIONS)
    new = pr.summarize(rows.drop(columns=["profit", "before"]), like=archive)
    assert new.metrics == ["profit", "visits", "rate"]
    assert [(line.metric, line.cause) for line in new.ledger] == [("orders", Cause.NOT_MEASURED)]
    np.testing.assert_allclose(new.effect[:, 1:], archive.effect[:, 2:])


def test_what_was_not_made_from_rows_is_refused(rows, cases):
    old_proxy = Path(__file__).parents[2] / "stored/0.1.0/proxy.json"
    for like in (pr.read_archive(cases / "effects.csv"), old_proxy):
        with pytest.raises(pr.InputError, match="Pass an archive from `summarize`"):
            pr.summarize(rows, like=like)


def test_like_an_archive_of_the_first_release(units):
    stored = Path(__file__).parents[2] / "stored/0.1.0/archive.nc"
    new = pr.summarize(units.replace("control", "A").assign(extra=1.5), like=stored)
    assert (new.metrics, new.settings.unit) == (["profit", "orders", "visits"], "customer")
