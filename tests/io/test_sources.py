"""Tables and unit-level rows share one reader, so a file's quirks mean the same in both."""

import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import proxyrank as pr
from proxyrank.variance.table import read_runs


class Reader:
    """A clean table, and the function that should read any spelling of it alike."""

    def __init__(self, table, read, folder):
        self.table, self.read, self.folder = table, read, folder

    def text(self, text, encoding="utf-8"):
        (self.folder / "table.csv").write_bytes(text.encode(encoding))
        return self.read(self.folder / "table.csv")

    def assert_clean(self, archive):
        expected = self.read(self.table)
        found = archive.effect.sel(experiment=expected.experiments)
        assert sorted(archive.experiments) == sorted(expected.experiments)
        np.testing.assert_allclose(found.sel(metric=expected.metrics), expected.effect)


@pytest.fixture(params=["effects", "units"])
def reader(request, cases, tmp_path):
    if request.param == "effects":
        table = pd.read_csv(cases / "effects.csv")[:160]
        return Reader(table, lambda source: pr.read_archive(source, "profit"), tmp_path)
    table = pd.read_csv(cases / "pandas_index.csv").iloc[:, 2:]
    options = {"north_star": "profit", "unit": "customer"}
    return Reader(table, lambda source: pr.summarize(source, **options), tmp_path)


@pytest.mark.parametrize(
    ("encoding", "sep"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8-sig", ",")]
)
def test_excels_encodings(reader, encoding, sep):
    reader.table["experiment"] = "Café – été € " + reader.table["experiment"]
    reader.assert_clean(reader.text(reader.table.to_csv(index=False, sep=sep), encoding))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_after_a_megabyte(reader, encoding):
    last = reader.table["experiment"].iloc[-1]
    reader.table["experiment"] = reader.table["experiment"].replace(last, "Größe")
    text = reader.table.assign(note="x" * 15_000).to_csv(index=False)
    reader.assert_clean(reader.text(text, encoding))


def test_a_short_row_is_refused_at_its_own_line(reader):
    lines = reader.table.assign(note="two\nlines").to_csv(index=False).splitlines()
    lines[7] = lines[7].partition(",")[2]
    with pytest.raises(pr.InputError, match=r"line 9 has \d cells"):
        reader.text("\n".join([lines[0], "  ", *lines[1:]]))


@pytest.mark.parametrize("position", [0, 3, -1])
@pytest.mark.parametrize("closed", [True, False])
def test_a_stray_quote_never_swallows_rows(reader, position, closed):
    notes = ["ok"] * 160
    notes[9], notes[39] = "<big", "5<" if closed else "ok"
    reader.table.insert(position % (reader.table.shape[1] + 1), "note", notes)
    with pytest.raises(pr.InputError, match=r"line 11 .*quote"):
        reader.text(reader.table.to_csv(index=False).replace("<", '"'))


@pytest.mark.parametrize("quoting", [{}, {"doublequote": False, "escapechar": "\\"}])
def test_quotes_as_pandas_and_spark_write_them(reader, quoting):
    reader.table["experiment"] += ' "big", new'
    table = reader.table.assign(note='one, two, three, "four",\nfive, C:\\')
    reader.assert_clean(reader.text(table.to_csv(index=False, **quoting)))


def test_a_file_whose_rows_start_late_is_not_empty(reader):
    reader.table[:80].to_csv(reader.folder / "a.csv", index=False)
    late = reader.table[80:].to_csv(index=False).replace("\n", "\n" * 200, 1)
    (reader.folder / "b.csv").write_text(late)
    reader.assert_clean(reader.read(reader.folder))


def test_columns_that_nobody_asked_for_change_nothing(reader):
    table = reader.table.assign(
        comment="1,5 kg",
        domain=np.resize(["gmail.com", "web.de", "gmx.de"], 160),
        date="soon",
        version=["5.1"] * 150 + ["5.1.2"] * 10,
    )
    archive = reader.text(pd.concat([table, table["comment"]], axis=1).to_csv())
    reader.assert_clean(archive)
    assert archive.metrics == reader.read(reader.table).metrics
    with pytest.raises(pr.InputError, match="'soon' is not a date"):
        archive.attribute("date")


def test_labels_that_differ_in_case_are_refused(reader):
    reader.table.loc[0, "experiment"] = reader.table.loc[0, "experiment"].upper()
    with pytest.raises(pr.InputError, match=r"experiment names .* differ only in letter case"):
        reader.read(reader.table)


def test_terminal_escapes_are_no_part_of_a_name(reader):
    table = reader.table.assign(experiment="\x1b[31m" + reader.table["experiment"] + "\x1b]0;x\x07")
    reader.assert_clean(reader.read(table.rename(columns=lambda name: f"\x1b[1m{name}\x9b")))
    with pytest.raises(pr.InputError) as error:
        reader.read("\x1b[2Jabsent.csv")
    assert r"\x1b[2Jabsent.csv" in str(error.value)


@pytest.mark.parametrize("pattern", ["", "*", "*/*", "**/*"])
def test_an_engines_output_folder(reader, pattern):
    folder = reader.folder
    reader.table.to_parquet(folder, partition_cols=["experiment"])
    first = next(folder.iterdir())
    (folder / "_temporary").mkdir()
    reader.table.to_parquet(folder / "_temporary/unfinished.parquet")
    (first / "_SUCCESS").write_text("{}")
    (first / "empty.csv").touch()
    (first / "empty.csv.gz").write_bytes(gzip.compress(b""))
    reader.table[:0].to_parquet(first / "no-rows.parquet")
    reader.assert_clean(reader.read(str(folder / pattern)))


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta Lake", "_delta_log/0.json"),
        ("Hudi", ".hoodie/x"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_with_superseded_files_is_refused(reader, kind, log):
    for name in (log, "data/a.parquet", "data/b.parquet"):
        (reader.folder / name).parent.mkdir(exist_ok=True)
        reader.table.to_parquet(reader.folder / name)
    files = list((reader.folder / "data").iterdir())
    for source in (reader.folder, reader.folder / "data/*.parquet", files):
        with pytest.raises(pr.InputError, match=f"in the {kind} format"):
            reader.read(source)


@pytest.mark.parametrize("missing", ["NULL", "\\N"])
def test_a_missing_experiment_is_never_an_experiment(cases, missing):
    effects, units = pd.read_csv(cases / "effects.csv"), pd.read_csv(cases / "stray_arm.csv")
    with pytest.raises(pr.InputError, match="row 0 names no experiment"):
        pr.read_archive(effects.replace("exp-00", missing))
    archive = pr.summarize(units.replace("e0", missing), north_star="profit")
    assert archive.experiments == ["e1", "e2"]
    assert archive.exclusions["reason"].tolist() == ["rows that name no experiment: 80"]


@pytest.mark.parametrize("missing", ["NA", "NULL", "\\N", "$multiple"])
def test_a_missing_arm_is_never_a_treatment(cases, missing):
    units = pd.read_csv(cases / "na_arm.csv", na_filter=False).replace(["NA", "$multiple"], missing)
    long = units.melt(["experiment", "arm"], var_name="metric")
    means = long.groupby(["experiment", "arm", "metric"])["value"].agg(["count", "mean", "std"])
    for archive in (
        pr.summarize(units, north_star="profit"),
        pr.read_archive(means, "profit", columns={"sd": "std"}),
    ):
        assert archive.experiments == ["e0", "e1", "e2"]
        assert archive.effect[0, 0] == pytest.approx(0.4109, abs=1e-4)
        assert archive.exclusions["experiment"].tolist() == ["e0", "e1"]


def test_one_columns_decimal_point_says_nothing_of_another(cases, tmp_path):
    archive = pr.summarize(cases / "thousands_points.csv", north_star="profit", unit="customer")
    np.testing.assert_allclose(archive.effect.sel(metric="visits"), [46.85, 62.775])
    rows = pd.read_csv(cases / "thousands_points.csv", sep=";", dtype=str)
    rows.assign(profit=rows["orders"]).to_csv(tmp_path / "u.csv", sep=";", index=False)
    with pytest.raises(pr.InputError, match=r"line 2, column 'visits': '1.365' could hold"):
        pr.summarize(tmp_path / "u.csv", north_star="profit", unit="customer")


def test_a_count_has_no_decimals(cases, tmp_path):
    pd.read_csv(cases / "quoted_counts.csv").to_csv(tmp_path / "runs.csv", sep=";", index=False)
    for path in (cases / "quoted_counts.csv", tmp_path / "runs.csv"):
        assert set(read_runs(path).items) == {1500}


def test_postgres_truth_values(units, assert_same):
    truth = units.assign(orders=units["orders"] > 0, arm=units["arm"] == "new")
    text = truth.assign(**{c: np.where(truth[c], "t", "f") for c in ("orders", "arm")})
    options = {"north_star": "profit", "unit": "customer", "control": False}
    assert_same(pr.summarize(text, **options), pr.summarize(truth, **options))


@pytest.mark.parametrize("scale", [0, 2, 9])
def test_decimal_ids_are_their_integers(units, assert_same, tmp_path, scale):
    units["experiment"] = pd.factorize(units["experiment"])[0]
    table = pa.table(units)
    for name in ("experiment", "customer"):
        column = pa.array(map(Decimal, units[name].tolist()), pa.decimal128(38, scale))
        table = table.drop_columns(name).append_column(name, column)
    pq.write_table(table, tmp_path / "u.parquet")
    options = {"north_star": "profit", "unit": "customer"}
    assert_same(pr.summarize(tmp_path / "u.parquet", **options), pr.summarize(units, **options))
