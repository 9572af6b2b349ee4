"""The same rows give the same archive, folds included, however they are stored."""

from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from scipy import stats

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.io.units.hashing import buckets, hash_ids

OPTIONS = {"north_star": "profit", "unit": "customer"}


def shuffled(units, folder):
    return units.sample(frac=1, random_state=1)


def arrow(units, folder):
    return pa.table(units.astype({"arm": "category", "customer": float}))


def csv(units, folder):
    units.to_csv(folder / "units.csv.gz", index=False)
    return folder / "units.csv.gz"


def csv_from_a_german_spreadsheet(units, folder):
    lines = units.to_csv(sep=";", decimal=",", index=False).splitlines()
    lines = [
        "Export;;;;;",
        "",
        lines[0].replace(";", "; "),
        *lines[1:900],
        "",
        ";;;;;",
        *lines[900:],
    ]
    (folder / "units.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return folder / "units.csv"


def csv_with_late_words_for_gaps(units, folder):
    late = units[1000:].to_csv(index=False, header=False, na_rep="NA")
    (folder / "units.csv").write_text(units[:1000].to_csv(index=False) + late)
    return folder / "units.csv"


def csv_with_line_breaks_in_cells(units, folder):
    units.assign(arm=units["arm"] + "\n\n").to_csv(folder / "units.csv", index=False)
    return folder / "units.csv"


def csv_with_ids_as_decimals(units, folder):
    units.astype({"customer": float}).to_csv(folder / "units.csv", index=False)
    return folder / "units.csv"


def csv_with_stray_quotes(units, folder):
    text = units.assign(disk="none").to_csv(index=False, lineterminator="\r")
    (folder / "units.csv").write_bytes(text.replace("none", '5"', 3).encode())
    return folder / "units.csv"


def xlsx(units, folder):
    units.to_excel(folder / "units.xlsx", index=False, startrow=2)
    return folder / "units.xlsx"


def parquet(units, folder):
    units.to_parquet(folder / "units.parquet", row_group_size=100)
    return folder / "units.parquet"


def partitions(units, folder):
    units.to_parquet(folder, partition_cols=["experiment", "arm"])
    (folder / "_SUCCESS").touch()
    return folder


def untidy_labels(units, folder):
    return units.assign(arm=units["arm"] + np.resize(["", " ", "\u00a0"], len(units)))


def pattern(units, folder):
    units[:700].to_csv(folder / "a.csv", index=False)
    units[700:].iloc[:, ::-1].rename(columns=str.upper).to_csv(folder / "b.csv", index=False)
    return str(folder / "*.csv")


SINGLE = [arrow, csv, csv_with_line_breaks_in_cells, csv_from_a_german_spreadsheet, xlsx, parquet]
OTHERS = [shuffled, partitions, pattern, untidy_labels]
OTHERS += [csv_with_stray_quotes, csv_with_late_words_for_gaps, csv_with_ids_as_decimals]


@pytest.mark.parametrize("store", SINGLE + OTHERS)
def test_any_storage(units, store, tmp_path, assert_same, request):
    expected = pr.summarize(units, **OPTIONS, folds=3)
    request.getfixturevalue("small_batches")
    archive = pr.summarize(store(units, tmp_path), **OPTIONS, metrics=expected.metrics, folds=3)
    assert archive.experiments == ["007", "12e3", "7", "NA", "null"]
    assert archive.exclusions.empty
    assert_same(archive, expected)


@pytest.mark.parametrize("store", SINGLE)
def test_without_ids_each_row_is_a_unit(units, store, tmp_path, assert_same, request):
    expected = pr.summarize(units, north_star="profit")
    request.getfixturevalue("small_batches")
    assert_same(pr.summarize(store(units, tmp_path), north_star="profit"), expected)


@pytest.mark.parametrize("store", SINGLE)
def test_a_text_column_is_no_metric(units, store, tmp_path):
    archive = pr.summarize(store(units[:300].assign(country="FR"), tmp_path), **OPTIONS)
    assert archive.exclusions["metric"].tolist() == ["country"]


def test_an_id_column_is_a_metric_only_on_request(units):
    units = units.rename(columns={"customer": "customerId", "orders": "paid"}).assign(store_id=1.0)
    archive = pr.summarize(units, north_star="profit")
    assert archive.candidates == ["paid", "visits"]
    assert archive.exclusions["metric"].tolist() == ["customerId", "store_id"]
    assert "Repeated units: not checked" in archive.settings["integrity"][-1]
    asked = pr.summarize(units, north_star="profit", metrics=["customerId"])
    assert asked.candidates == ["customerId"]


def test_a_fold_is_the_archive_of_its_own_units(units):
    fold = buckets(hash_ids(pa.array(units["customer"])), 2, "pepper")
    options = OPTIONS | {"blank_as_missing": ["visits"]}  # the treatment does move its blanks
    folds = pr.summarize(units, **options, salt="pepper").folds
    alone = pr.summarize(units[fold == 1], **options, folds=1)
    assert alone.folds is None
    np.testing.assert_allclose(folds.covariance[1], alone.estimates.covariance)
    np.testing.assert_allclose(folds.effect[1], alone.estimates.effect)


@pytest.mark.parametrize("name", ["{}", "customer-with-a-long-name-{:09}"])
def test_folds_are_independent_of_arms_assigned_by_id(name):
    ids = np.arange(20_000)
    hashes = hash_ids(pa.array([name.format(i) for i in ids]))
    assert len(set(hashes)) == len(ids)
    fold = buckets(hashes, 2, "")
    for arm in (ids % 2, ids < 10_000, ids % 100 < 50, hashes % 2, buckets(hashes, 2, "other")):
        assert stats.chi2_contingency(pd.crosstab(arm, fold)).pvalue > 0.001


def test_an_id_hashes_alike_as_a_number_and_as_text():
    for ids in ([0, 7, 10**18 - 1], [0, 7, -7, 10**18]):
        as_text = hash_ids(pa.array([*map(str, ids), "007", "7e0"]))
        assert as_text[:-2].tolist() == hash_ids(pa.array(ids)).tolist()
        assert len(set(as_text)) == len(as_text)


def test_uuids_are_their_text(units, assert_same):
    ids = units["customer"].map(lambda number: UUID(int=number << 100))
    as_text = pr.summarize(units.assign(customer=ids.map(str)), **OPTIONS)
    assert_same(pr.summarize(units.assign(customer=ids), **OPTIONS), as_text)


def test_decimals_survive_after_many_whole_numbers(tmp_path, small_batches):
    lines = ["experiment,arm,profit", *["a,control,0", "a,new,0"] * 15_000, "a,new,19.99"]
    (tmp_path / "units.csv").write_text("\n".join(lines))
    archive = pr.summarize(tmp_path / "units.csv", north_star="profit")
    assert archive.effect.item() == pytest.approx(19.99 / 15_001)


def test_a_metric_that_one_file_lacks_is_missing_there(units, tmp_path, assert_same):
    early = units["experiment"] == "7"
    units[early].drop(columns="visits").to_parquet(tmp_path / "a.parquet")
    units[~early].to_parquet(tmp_path / "b.parquet")
    units.loc[early, "visits"] = np.nan
    assert_same(pr.summarize(tmp_path, **OPTIONS), pr.summarize(units, **OPTIONS))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("7,new,9999,1.5,many,3", r"units.csv line 1501, column 'orders': 'many' is not a number"),
        ("7,new,9999,1,5,2,3", "units.csv line 1501 has 7 cells, and the header has 6"),
        ('7,new,9999,1.5,2,"3\n7,new,9998,1,2,3', "line 1501 opens a quote"),
        ("7,new,,1.5,2,3", "units.csv line 1501 has no 'customer'"),
        ("7,New,9999,1.5,2,3", "'new', 'New' differ only in letter case"),
    ],
)
def test_a_bad_line_is_named(units, tmp_path, small_batches, line, message):
    lines = units.to_csv(index=False).splitlines()
    (tmp_path / "units.csv").write_text("\n".join([*lines[:9], "", *lines[9:1499], line]))
    with pytest.raises(pr.InputError, match=message):
        pr.summarize(tmp_path / "units.csv", **OPTIONS)


def test_the_command(units, tmp_path, assert_same):
    units = units.rename(columns={"profit": "売上"})
    plan = pd.DataFrame({"experiment": "007", "arm": ["control", "new"], "share": 0.5})
    plan.to_csv(tmp_path / "plan.csv", index=False)
    words = "--north-star 売上 --unit customer --ratio orders/visits --winsorize orders=0.99"
    paths = [
        csv(units, tmp_path),
        "--allocation",
        tmp_path / "plan.csv",
        "--out",
        tmp_path / "a.nc",
    ]
    result = CliRunner().invoke(main, ["summarize", *words.split(), *map(str, paths)])
    assert "5 comparisons" in result.stdout
    assert "0 of 1 experiments failed" in result.stderr
    options = {"ratios": {"orders/visits": ("orders", "visits")}, "winsorize": {"orders": 0.99}}
    expected = pr.summarize(units, north_star="売上", unit="customer", **options)
    assert_same(pr.read_archive(tmp_path / "a.nc"), expected)


@pytest.mark.parametrize("store", [arrow, csv, parquet, None])
def test_new_experiments_may_lack_the_north_star(units, store, tmp_path, warehouse_moments):
    metrics = ["profit", "orders", "visits"]
    source = store(units, tmp_path) if store else warehouse_moments(units)
    with pytest.raises(pr.InputError, match="need_north_star=False"):
        pr.summarize(source, north_star="later")
    new = pr.summarize(source, north_star="later", metrics=metrics, need_north_star=False)
    whole = pr.summarize(units, **OPTIONS).estimates
    assert new.north_star == "later" and new.exclusions.empty
    assert np.isnan(new.estimates.effect[:, 0]).all()
    np.testing.assert_allclose(new.estimates.effect[:, 1:], whole.effect)
    np.testing.assert_allclose(new.estimates.covariance[:, 1:, 1:], whole.covariance)
