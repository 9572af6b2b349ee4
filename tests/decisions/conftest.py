import pytest

import proxyrank as pr
from proxyrank import sim


@pytest.fixture(scope="session")
def with_folds():
    return sim.draw(sim.paper_world().with_reliability(0.6), 120, seed=100, folds=3)


@pytest.fixture(scope="module", autouse=True)
def proxy(past, without_sampling):
    return pr.choose(past, quick=True)
