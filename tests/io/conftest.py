import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from proxyrank.io.sources import batches, text
from proxyrank.io.units import local


@pytest.fixture
def units():
    """Five experiments of about 400 units, in no order, with gaps in two of three metrics."""
    rng = np.random.default_rng(0)
    n = 2000
    rows = pd.DataFrame(
        {
            "experiment": rng.choice(["007", "7", "12e3", "NA", "null"], n),
            "arm": rng.choice(["control", "new"], n),
            "customer": np.arange(n),
        }
    )
    shared = rng.normal(size=n) + 0.3 * (rows["arm"] == "new")
    rows["profit"] = (5 + shared + rng.normal(size=n)).where(rng.random(n) > 0.2)
    rows["orders"] = rng.poisson(np.exp(shared / 2)).astype(float)
    rows["visits"] = (1 + rows["orders"] + rng.poisson(3, n)).where(shared < 1.2)
    return rows


@pytest.fixture
def small_batches(monkeypatch):
    """Make small inputs take the paths that large ones do."""
    monkeypatch.setattr(batches, "BATCH_ROWS", 173)
    monkeypatch.setattr(text, "CSV_BLOCK_BYTES", 8192)
    monkeypatch.setattr(local, "SHARD_CELLS", 3000)


@pytest.fixture(scope="session")
def cases():
    """Small synthetic inputs, each with one fault that people's files have."""
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def moments_query():
    page = (Path(__file__).parents[2] / "docs/units.md").read_text()
    return re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture(scope="session")
def warehouse_moments(moments_query):
    def run(units, query=moments_query):
        connection = duckdb.connect()
        connection.register("units", units)
        return connection.sql(query).df()

    return run


@pytest.fixture(scope="session")
def assert_same():
    def check(archive, expected, rtol=1e-9):
        assert (archive.experiments, archive.metrics) == (expected.experiments, expected.metrics)
        for name in ("effect", "covariance", "fold_effect", "fold_covariance"):
            if name in expected.data:
                np.testing.assert_allclose(archive.data[name], expected.data[name], rtol, 1e-14)

    return check
