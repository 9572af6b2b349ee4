import runpy

import numba
import numpy as np
import pytest

from proxyrank.models.gibbs import compiling
from proxyrank.models.gibbs.errors import correlation_step


@numba.njit
def correlation_chain(rng, observed, count, power, draws):
    matrix, kept = np.eye(3), np.empty((draws, 3))
    for draw in range(draws):
        correlation_step(rng, matrix, observed, count, power)
        kept[draw, 0], kept[draw, 1], kept[draw, 2] = matrix[0, 1], matrix[0, 2], matrix[1, 2]
    return kept


@pytest.mark.parametrize("count", [2, 8, 60])
def test_the_step_for_error_correlations_agrees_with_numerical_integration(count):
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([0, 0, 0], [[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]], count)
    points = np.stack(np.meshgrid(*[np.linspace(-0.99, 0.99, 67)] * 3), -1).reshape(-1, 3)
    matrix = np.c_[points, np.ones(len(points))][:, [[3, 0, 1], [0, 3, 2], [1, 2, 3]]]
    valid = np.linalg.det(matrix) > 1e-9
    points, matrix, power = points[valid], matrix[valid], count - 2.0
    trace = (np.linalg.inv(matrix) * (rows.T @ rows)).sum((1, 2))
    weight = np.exp(-(power * np.linalg.slogdet(matrix)[1] + trace) / 2)
    mean = np.average(points, 0, weight)
    sd = np.sqrt(np.average((points - mean) ** 2, 0, weight))

    drawn = correlation_chain(rng, rows.T @ rows, float(count), power, 100_000)[1000:]
    assert (np.abs(drawn.mean(0) - mean) < 0.1 * sd).all()
    np.testing.assert_allclose(drawn.std(0), sd, rtol=0.06)


@pytest.fixture
def double(tmp_path, monkeypatch):
    """A function in a file of its own, whose cache lies beside it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "double.py").write_text("def double(x):\n    return 2 * x\n")
    return runpy.run_path(str(tmp_path / "double.py"), run_name="proxyrank")["double"]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_truncated_cache_entry_is_mended(double, tmp_path, ending):
    compiling.compiled(double, 1.0)
    (entry,) = tmp_path.rglob(f"*.{ending}")
    entry.write_bytes(entry.read_bytes()[:60])
    assert compiling.compiled(double, 1.0)(2.0) == 4
    assert compiling.compiled(double, 1.0).stats.cache_hits


def test_a_full_disk_costs_only_the_cache(double, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.replace", refuse)
    assert compiling.compiled(double, 1.0)(2.0) == 4


def test_the_cache_is_keyed_to_every_file_of_the_sampler(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "__file__", str(tmp_path / "compiling.py"))
    digests = set()
    for text in ("step = 1", "step = 2"):
        (tmp_path / "rows.py").write_text(text)
        digests.add(compiling.source_digest())
    assert len(digests) == 2
