import numpyro
import numpyro.distributions as dist
import pytest

from proxyrank.models.sampling import Sampler, sample


def walled():
    """A standard normal that ends steeply just above 1, where long steps diverge."""
    x = numpyro.sample("x", dist.Normal())
    numpyro.factor("wall", -40 * (x - 1).clip(0) ** 2)


def test_divergent_draws_are_made_again_with_shorter_steps():
    once, again = (sample(walled, (), Sampler(rounds=rounds, draws=500)) for rounds in (1, 4))
    assert once.stats["diverging"].any()
    assert not again.stats["diverging"].any()
    assert again.stats["step_size"].max() <= once.stats["step_size"].min() / 2
    assert again.sites["x"].shape == (4, 500)
    assert again.sites["x"].mean() == pytest.approx(-0.24, abs=0.12)  # by quadrature


def test_run_goes_on_until_it_has_mixed():
    sampler = Sampler(draws=50, rounds=9)
    draws = sample(walled, (), sampler, mixed=lambda draws: draws.sites["x"].shape[1] > 100)
    assert draws.sites["x"].shape == (4, 150)
