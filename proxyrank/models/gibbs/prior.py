"""Draws from the hierarchical model's prior, with no JAX to load and nothing to compile."""

import numpy as np

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.hierarchical.expectations import expected_correlation, slope_prior
from proxyrank.models.hierarchical.population import joined
from proxyrank.models.priors import Priors


def prior_scale_matrices(data: Data, priors: Priors, count: int, seed: int) -> Array:
    """Σ, as `model.population` draws it."""
    rng, candidates = np.random.default_rng(seed), data.effect.shape[1] - 1

    def positive(name: str, *shape: int) -> Array:
        return rng.lognormal(*data.prior(priors, name), (count, *shape))

    expected = expected_correlation(np.linalg.eigh(data.error_correlation), positive("power"))
    weight, sd = priors.prior_experiments, positive("typical_sd", candidates)
    matrix = weight * expected[:, 1:, 1:] * outer(sd)
    bartlett = np.tril(rng.standard_normal(matrix.shape), -1)
    df = candidates - 1 + weight - np.arange(candidates)
    np.einsum("dii->di", bartlett)[:] = np.sqrt(rng.chisquare(df, sd.shape))
    half = np.linalg.solve(bartlett, np.linalg.cholesky(matrix).mT)
    sigma_x = half.mT @ half
    own_weight = positive("north_star_weight")
    residual_sd = positive("north_star_scale") / (1 + candidates / own_weight) ** 0.5
    centre, spread = slope_prior(expected, own_weight, priors)
    slope = centre + np.matvec(np.linalg.cholesky(spread), rng.standard_normal(centre.shape))
    return joined(sigma_x, slope * residual_sd[:, None] / sd, residual_sd**2)
