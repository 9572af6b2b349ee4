"""Saved archives: several as one, and parts of one."""

import numpy as np
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.archive import Cause
from proxyrank.cli import main


@pytest.fixture
def save(tmp_path):
    def save(name, rows, **options):
        options = {"north_star": "profit", "unit": "customer", "need_north_star": False} | options
        pr.summarize(rows, **options).save(tmp_path / name)
        return tmp_path / name

    return save


def test_archives_of_parts_equal_the_archive_of_the_whole(units, save, assert_same):
    early = units["experiment"].isin(["007", "12e3"])
    units["domain"] = np.where(early, "", "search")
    first = save("a.nc", units[early].drop(columns=["orders", "domain"]), lower_is_better="visits")
    second = save(
        "b.nc", units[~early].rename(columns={"visits": "Visits"}), lower_is_better="visits"
    )
    units.loc[early, "orders"] = np.nan
    whole = pr.read_archive(
        save("c.nc", units, metrics=["visits", "orders"], lower_is_better="visits")
    )
    joined = pr.read_archive([first, second])
    assert_same(joined, whole)
    assert joined.attribute("domain").tolist() == whole.attribute("domain").tolist()
    assert joined.settings.lower_is_better == ("visits",)
    np.testing.assert_allclose(
        joined.estimates.degrees_of_freedom, whole.estimates.degrees_of_freedom
    )


def test_a_newer_reading_replaces_the_older_only_on_request(units, save, tmp_path):
    save("week-9.nc", units.assign(profit=np.nan))
    newer = pr.read_archive(save("week-10.nc", units[units["experiment"] == "7"]))
    with pytest.raises(pr.InputError, match=r"both hold '7'.*--replace"):
        pr.read_archive(tmp_path)
    joined = pr.read_archive(tmp_path / "week-*.nc", replace=True)
    assert joined.effect.count("experiment").values.tolist() == [1, 5, 5]
    np.testing.assert_array_equal(joined.effect.sel(experiment=["7"]), newer.effect)
    assert [(line.experiment, line.cause) for line in joined.ledger] == [("7", Cause.REPLACED)]


def test_a_newer_reading_that_failed_a_check_withdraws_the_older(units, save):
    plan = {"7": {"control": 0.9, "new": 0.1}}
    good, failed = save("a.nc", units), save("b.nc", units, allocation=plan)
    assert [line.experiment for line in pr.read_archive([good, failed], replace=True).invalid] == [
        "7"
    ]
    assert not pr.read_archive([failed, good], replace=True).invalid


@pytest.mark.parametrize(
    "other", [{"relative": True}, {"winsorize": {"orders": 0.9}}, {"lower_is_better": "orders"}]
)
def test_metrics_that_were_made_differently_do_not_mix(units, save, other):
    early = units["experiment"] == "7"
    with pytest.raises(pr.InputError, match=r"where it should be .* --like"):
        pr.read_archive([save("a.nc", units[early]), save("b.nc", units[~early], **other)])


def test_where_and_since(units, save):
    units["domain"] = np.where(units["experiment"].isin(["7", "NA", "null"]), "search", "ads")
    units["date"] = units["experiment"].map(
        {"7": "2026-01-01", "NA": "2026-02-01", "007": "2026-03-01"}
    )
    path = save("a.nc", units)
    assert pr.read_archive(path, where={"Domain": "ads"}).experiments == ["007", "12e3"]
    archive = pr.read_archive(path, where={"domain": "search"}, since="2026-02-01")
    assert archive.experiments == ["NA"]
    assert [(line.experiment, line.cause) for line in archive.ledger] == [("null", Cause.NO_DATE)]
    assert not archive.invalid
    with pytest.raises(pr.InputError, match="no domain 'mail'"):
        pr.read_archive(path, where={"domain": "mail"})


def test_a_command_takes_several_archives(units, save):
    early = units["experiment"] == "7"
    parts = [save("a.nc", units[early]), save("b.nc", units[~early])]

    def rank(*paths):
        return CliRunner().invoke(main, ["rank", *map(str, paths), "--estimator", "ols_r"]).stdout

    assert "orders" in rank(*parts)
    assert rank(*parts) == rank(save("c.nc", units))
