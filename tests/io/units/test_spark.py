import pyarrow as pa
import pytest

import proxyrank as pr


def test_spark_equals_the_embedded_engine(units, assert_same, tmp_path, spark):
    units = units.rename(columns={"visits": "visits.web"}).assign(
        store=units["arm"] + (units["customer"] % 50).astype(str), domain="search"
    )
    units.to_parquet(tmp_path / "units.parquet")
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


def test_the_manuals_query_runs_on_spark(units, assert_same, spark, moments_query):
    spark.createDataFrame(pa.table(units)).createOrReplaceTempView("units")
    archive = pr.summarize(spark.sql(moments_query), north_star="profit")
    assert_same(archive, pr.summarize(units, north_star="profit", unit="customer", folds=1), 1e-7)
    assert archive.folds.batch_shape == (2,)
