from functools import partial
from unittest import mock

import pytest

import proxyrank as pr


@pytest.fixture(autouse=True, scope="module")
def brief_work(without_sampling):
    """Less of what has tests of its own: few splits, and no sampling in them."""
    with (
        mock.patch.dict(pr.ranking.ESTIMATORS),
        mock.patch("proxyrank.diagnostics.diagnose", partial(pr.diagnose, splits=3, resamples=100)),
        mock.patch("proxyrank.decisions.backtest", partial(pr.decisions.backtest, splits=3)),
    ):
        del pr.ranking.ESTIMATORS["bayes"]
        yield
