import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from proxyrank.models.convergence import convergence


@pytest.mark.parametrize("memory", [0, 0.5, 0.95])
@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (0.5, 1), (0, 2)])
def test_rhat_and_effective_size_are_arvizs(memory, shift, stretch):
    draws = lfilter([1], [1, -memory], np.random.default_rng(0).standard_t(3, (4, 501)))
    draws[0] = shift + stretch * draws[0]
    found = convergence([draws])
    assert found.rhat == pytest.approx(array_stats.rhat(draws), abs=1e-4)
    assert found.ess == pytest.approx(array_stats.ess(draws), rel=0.05)


def test_a_stuck_chain_fails_and_an_undefined_quantity_takes_no_part():
    draws = np.random.default_rng(0).standard_normal((4, 500, 2))
    draws[..., 1] = np.nan
    assert convergence([draws]).mixed
    draws[0, :, 0] = 0
    assert not convergence([draws]).mixed
    assert not convergence([np.ones((4, 500))]).mixed
