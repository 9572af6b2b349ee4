import numpy as np
import pytest
from scipy import stats

import proxyrank as pr
from proxyrank.decisions import selection


@pytest.mark.parametrize("seed", range(3))
def test_each_step_adds_the_metric_that_explains_most(seed):
    sigma, omega = stats.wishart(9, np.eye(7), seed=seed).rvs(2)

    def explained(metrics):
        cross = sigma[0, metrics]
        return cross @ np.linalg.solve((sigma + omega)[np.ix_(metrics, metrics)], cross)

    chosen = []
    for step in selection.forward_order(sigma, omega, 6, nonnegative=False):
        rest = set(range(1, 7)) - set(chosen)
        chosen.append(max(rest, key=lambda m: explained([*chosen, m])))
        assert step + 1 == chosen[-1]
    assert len(chosen) == 6


def test_a_proxy_of_fewer_metrics_uses_no_other(past, proxy, draw):
    fewer, named = (
        pr.choose(past, max_metrics=1, quick=True),
        pr.choose(past, candidates=["orders"], quick=True),
    )
    assert fewer.weights.to_dict() == pytest.approx(named.weights.to_dict())
    assert fewer.quality[0] == pytest.approx(proxy.steps[0].quality)
    new = draw(3, 9)[0]
    np.testing.assert_allclose(fewer.predict(new)["mean"], named.predict(new)["mean"])
    with pytest.raises(pr.InputError, match="at least 1"):
        pr.choose(past, max_metrics=0, quick=True)


def test_shares_and_the_smallest_composite(draw):
    sigma = np.array([[1, 1.4, 1, 0], [1.4, 4, 0, 0], [1, 0, 4, 0], [0, 0, 0, 4]])
    proxy = pr.choose(draw(2000, 0, sigma)[0], quick=True)
    assert proxy.share == pytest.approx(np.array([1.96, 1, 0]) / 2.96, abs=0.1)
    assert proxy.smallest == ["orders", "visits"]
    assert proxy.steps[-1].quality == pytest.approx(proxy.quality[0])
