"""Moments that a warehouse computed with the manual's query."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import proxyrank as pr

OPTIONS = {"north_star": "profit", "unit": "customer"}


def test_the_documented_sql_gives_the_same_archive(units, assert_same, warehouse_moments):
    units["profit"] += 1000
    units.loc[units["experiment"] == "7", "orders"] = 0.1
    archive = pr.summarize(warehouse_moments(units), north_star="profit")
    assert_same(archive, pr.summarize(units, **OPTIONS, folds=1), rtol=1e-7)
    assert archive.folds.batch_shape == (2,)


def test_a_faulty_table_of_moments_is_refused(units, warehouse_moments):
    table = warehouse_moments(units).sort_values(["metric", "other_metric"], ignore_index=True)
    with pytest.raises(pr.InputError, match="no row for 'orders' with 'orders'"):
        pr.summarize(table[1:], north_star="profit")
    with pytest.raises(pr.InputError, match="repeats an earlier"):
        pr.summarize(pd.concat([table, table[:1]]), north_star="profit")
    with pytest.raises(pr.InputError, match="have 'orders' and lack 'visits'"):
        pr.summarize(table, north_star="profit", ratios={"rate": ("orders", "visits")})


def test_moments_may_come_as_arrow(units, assert_same, warehouse_moments):
    table = warehouse_moments(units)
    expected = pr.summarize(table, north_star="profit")
    assert_same(pr.summarize(pa.table(table), north_star="profit"), expected)


def test_the_salt_changes_the_folds(units, moments_query, warehouse_moments):
    salted = warehouse_moments(units, moments_query.replace("'salt'", "'pepper'"))
    first, second = (
        pr.summarize(t, north_star="profit").folds for t in (warehouse_moments(units), salted)
    )
    assert not np.isclose(first.effect[:, None], second.effect).any()


def test_a_signed_hash_still_gives_two_folds(units, assert_same, moments_query, warehouse_moments):
    rule = moments_query[moments_query.index("CASE WHEN md5") : moments_query.index(" AS fold")]
    signed, plain = (
        pr.summarize(
            warehouse_moments(units, moments_query.replace(rule, fold)), north_star="profit"
        )
        for fold in ("(customer - 1000) % 2", "customer % 2")
    )
    assert_same(signed, plain, rtol=1e-7)


def test_moments_by_stratum(units, assert_same, warehouse_moments):
    units["week"] = units["customer"] % 3
    table = pd.concat(
        warehouse_moments(rows).assign(week=week) for week, rows in units.groupby("week")
    )
    archive = pr.summarize(table, north_star="profit", strata=["week"])
    assert_same(archive, pr.summarize(units, **OPTIONS, strata=["week"], folds=1), rtol=1e-7)
