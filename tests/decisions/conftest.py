import pytest

from proxyrank import sim


@pytest.fixture(scope="session")
def with_folds():
    return sim.draw(sim.paper_world().with_reliability(0.6), 120, seed=100, folds=3)
