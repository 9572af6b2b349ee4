from functools import partial
from unittest import mock

import pytest

import proxyrank as pr


@pytest.fixture(autouse=True, scope="module")
def brief_work():
    """Fewer splits, of what has tests of its own."""
    with (
        mock.patch("proxyrank.diagnostics.diagnose", partial(pr.diagnose, splits=3, resamples=100)),
        mock.patch("proxyrank.decisions.backtest", partial(pr.decisions.backtest, splits=2)),
    ):
        yield
