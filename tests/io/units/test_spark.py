import sys

import pytest

import proxyrank as pr

sql = pytest.importorskip("pyspark.sql")


def test_spark_equals_the_embedded_engine(units, assert_same, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    units = units.rename(columns={"visits": "visits.web"}).assign(
        store=units["arm"] + (units["customer"] % 50).astype(str), domain="search"
    )
    units.to_parquet(tmp_path / "units.parquet")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
    }
    with sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        frame = spark.read.parquet(str(tmp_path / "units.parquet")).repartition(3)
        for options in (
            {"unit": "customer", "ratios": {"rate": ("orders", "visits.web")}},
            {"cluster": "store", "unit": "customer", "winsorize": {"profit": 0.95}},
        ):
            archive = pr.summarize(frame, north_star="profit", **options)
            assert_same(archive, pr.summarize(units, north_star="profit", **options))
            assert set(archive.data["domain"].values) == {"search"}
        new = {"north_star": "later", "unit": "customer", "need_north_star": False}
        assert_same(pr.summarize(frame, **new), pr.summarize(units, **new))
        with pytest.raises(pr.InputError, match=r"Spark partition .* column 'store'"):
            pr.summarize(frame, north_star="store")
