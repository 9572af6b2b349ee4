import runpy

import numba
import numpy as np
import pytest
from scipy import stats

from proxyrank.models.gibbs import compiling
from proxyrank.models.gibbs.correlation import ErrorRegression, draw_row
from proxyrank.models.gibbs.streams import TAIL, chi_square, new_stream, normal, uniform


@numba.njit
def streamed(rng, count, dfs):
    drawn = np.empty((2 + len(dfs), count))
    for k in range(count):
        drawn[0, k], drawn[1, k] = uniform(rng), normal(rng)
        for i in range(len(dfs)):
            drawn[2 + i, k] = chi_square(rng, dfs[i])
    return drawn


def test_the_compiled_random_numbers_have_their_distributions():
    dfs, count = np.array([0.4, 2.0, 17.5]), 2_000_000
    drawn = streamed(new_stream(np.random.default_rng(0)), count, dfs)
    laws, edges = [stats.uniform, stats.norm, *map(stats.chi2, dfs)], np.linspace(0, 1, 501)
    for row, law in zip(drawn, laws, strict=True):
        assert stats.chisquare(np.histogram(row, law.ppf(edges))[0]).pvalue > 0.001
    far = np.abs(drawn[1])[np.abs(drawn[1]) > TAIL]
    assert stats.binomtest(len(far), count, 2 * stats.norm.sf(TAIL)).pvalue > 0.001
    assert stats.kstest(far, stats.truncnorm(TAIL, np.inf).cdf).pvalue > 0.001
    in_order = np.vstack([drawn[:, 1:], drawn[:, :-1]])
    assert np.abs(np.corrcoef(in_order) - np.eye(len(in_order))).max() < 4 / count**0.5


@numba.njit
def row_chain(rng, given, draws):
    matrix, kept = given.correlation, np.empty((draws, 2))
    for draw in range(draws):
        row = draw_row(rng, given, 0.5)
        for i in range(2):
            kept[draw, i] = -row[0] * matrix[i, 0] - row[1] * matrix[i, 1]
            matrix[i, 2] = matrix[2, i] = kept[draw, i]
    return kept


@pytest.mark.parametrize("count", [2, 8, 60])
def test_the_step_for_error_correlations_agrees_with_numerical_integration(count):
    rng, (variance, noise) = np.random.default_rng(0), np.linspace([0.5, 0], [2, 1], count).T.copy()
    true = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])
    errors = rng.multivariate_normal([0, 0, 0], true, count) * np.sqrt(variance)[:, None]
    errors[:, 2] += rng.normal(0, np.sqrt(noise))
    points = np.stack(np.meshgrid(*[np.linspace(-0.99, 0.99, 99)] * 2), -1).reshape(-1, 2)
    matrix = np.c_[points, np.tile([0.8, 1], (len(points), 1))][
        :, [[3, 2, 0], [2, 3, 1], [0, 1, 3]]
    ]
    valid = np.linalg.det(matrix) > 1e-9
    points, matrix, scatter, power = points[valid], matrix[valid], 0.3 * np.eye(3), -2.0
    twice = power * np.linalg.slogdet(matrix)[1] + (np.linalg.inv(matrix) * scatter).sum((1, 2))
    for error, factor, added in zip(errors, variance, noise, strict=True):
        total = factor * matrix + np.diag([0, 0, added])
        twice += np.linalg.slogdet(total)[1] + np.linalg.inv(total) @ error @ error
    weight = np.exp((twice.min() - twice) / 2)
    mean = np.average(points, 0, weight)
    sd = np.sqrt(np.average((points - mean) ** 2, 0, weight))

    given = ErrorRegression(true, errors.T.copy(), variance, noise, scatter, power)
    drawn = row_chain(new_stream(rng), given, 40_000)[100:]
    assert (np.abs(drawn.mean(0) - mean) < 0.05 * sd).all()
    np.testing.assert_allclose(drawn.std(0), sd, rtol=0.04)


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


def test_what_the_build_compiled_fills_an_empty_cache(double, tmp_path, monkeypatch):
    compiling.compiled(double, 1.0)
    monkeypatch.setattr(compiling, "BUILT", (tmp_path / "__pycache__").rename(tmp_path / "built"))
    assert compiling.compiled(double, 1.0).stats.cache_hits
    monkeypatch.setattr(compiling, "source_digest", lambda: "changed")
    assert not compiling.compiled(double, 1.0).stats.cache_hits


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
