from unittest import mock

import numpy as np
import pytest

import proxyrank as pr

METRICS = ["profit", "good", "fair", "contrary"]


def simulate(seed=0, size=40, metrics=METRICS, rho=(0.9, 0.4, -0.7)):
    """Archives of one shape, so that the tests compile each model once."""
    rng = np.random.default_rng(seed)
    loadings = np.r_[1, rho]
    sigma = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    omega = rng.uniform(0.05, 0.4, (size, 1, 1)) * (0.6 * np.eye(4) + 0.4)
    effect = np.array([rng.multivariate_normal([1, 0, 2, -1], sigma + o) for o in omega])
    return pr.Archive.from_arrays(effect, omega, metrics=metrics, north_star=metrics[0])


@pytest.fixture(scope="session")
def make_archive():
    return simulate


@pytest.fixture(scope="session")
def archive():
    return simulate()


@pytest.fixture(scope="session")
def posterior(archive):
    return pr.fit(archive, "bivariate", log_likelihood=True, predictive=True)


@pytest.fixture(scope="session")
def hopeless(archive):
    """The north star has no true effects."""
    given = archive.estimates
    effect, covariance = given.effect.copy(), given.covariance.copy()
    effect[:, 0] = np.random.default_rng(5).normal(0, np.sqrt(given.variance[:, 0]))
    covariance[:, 0, 1:] = covariance[:, 1:, 0] = 0
    return pr.Archive.from_arrays(effect, covariance, metrics=METRICS, north_star=METRICS[0])


@pytest.fixture(autouse=True, scope="module")
def no_compilation_cache():
    """The commands would turn it on for the whole process, in the user's own cache folder."""
    with mock.patch("proxyrank.models.keep_compiled_models"):
        yield
