import numpyro
import numpyro.distributions as dist
import pytest

from proxyrank.models import Sampler
from proxyrank.models.sampling import sample


def walled():
    """A standard normal that ends steeply just above 1, where long steps diverge."""
    x = numpyro.sample("x", dist.Normal())
    numpyro.factor("wall", -40 * (x - 1).clip(0) ** 2)


def test_divergent_draws_are_kept_and_counted():
    once, again = (sample(walled, (), Sampler(rounds=n, target_accept=0.7)) for n in (1, 4))
    assert once.stats["diverging"].any()
    assert (again.sites["x"] == once.sites["x"]).all()
    assert again.sites["x"].mean() == pytest.approx(-0.24, abs=0.12)  # by quadrature


def test_run_goes_on_until_it_has_mixed():
    sampler = Sampler(draws=50, rounds=9)
    draws = sample(walled, (), sampler, mixed=lambda draws: draws.sites["x"].shape[1] > 100)
    assert draws.sites["x"].shape == (4, 150)
