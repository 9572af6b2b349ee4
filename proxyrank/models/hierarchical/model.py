"""The hierarchical model, in NumPyro. Stock `MCMC(NUTS(default_model))` runs it.

    (y_k, x_k) ~ N(τ_k, Ω_k)      τ_k ~ N(μ, λ_k Σ)      λ_k ~ InverseGamma(ν / 2, ν / 2)

y_k is experiment k's measured effect on the north star, x_k those on the candidates, and τ_k the
true ones. ρ is the Pearson correlation of true effects over the population of experiments.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, factor, sample

from proxyrank.archive.sampling_errors import outer
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.hierarchical.expectations import expected_correlation, slope_prior
from proxyrank.models.hierarchical.population import correlations, joined, population_covariance
from proxyrank.models.priors import Priors


def default_model(data: Data, priors: Priors) -> None:
    mean, sigma, scale = population(data, priors)
    true = observe(data, priors, mean, scale[:, None, None] * sigma)

    frequency = sample("frequency", dist.Exponential().expand(scale.shape))
    covariance = population_covariance(true, mean, sigma, scale, frequency / frequency.sum())
    deterministic("rho", correlations(deterministic("covariance", covariance), data.weights))


def population(data: Data, priors: Priors) -> tuple[Any, Any, Any]:
    """μ, Σ and each λ_k."""
    experiments, candidates = data.effect[:, 1:].shape

    def positive(name: str, *shape: int) -> Any:
        return jnp.asarray(sample(name, dist.LogNormal(*data.prior(priors, name)).expand(shape)))

    # The candidates' true effects, about a power of their sampling-error correlations.
    expected = expected_correlation(np.linalg.eigh(data.error_correlation), positive("power"))
    weight, sd = priors.prior_experiments, positive("typical_sd", candidates)
    prior_matrix = weight * expected[1:, 1:] * outer(sd)
    sigma_x = sample("sigma_x", dist.InverseWishart(candidates - 1 + weight, prior_matrix))

    # The north star's true effect: a regression on theirs, free to disagree with its errors.
    own_weight = positive("north_star_weight")
    residual_sd = positive("north_star_scale") / (1 + candidates / own_weight) ** 0.5
    slope = sample("slope", dist.MultivariateNormal(*slope_prior(expected, own_weight, priors)))
    sigma = deterministic("scale_matrix", joined(sigma_x, slope * residual_sd / sd, residual_sd**2))

    # The mean effect is Cauchy in the shape of Σ: metrics that move together also drift together.
    mean_precision = sample("mean_precision", dist.Chi2(1))
    mean = sample("mean", dist.MultivariateNormal(0, sigma / mean_precision))

    # Each experiment's size, its measured effects, and its true effects given those.
    df = positive("tail_df")
    scale = sample("scale", dist.InverseGamma(df / 2, df / 2).expand([experiments]))
    return mean, sigma, scale


def observe(data: Data, priors: Priors, mean: Any, signal: Any) -> Any:
    """The likelihood, with true effects N(mean, signal_k) integrated out; and a draw of them."""
    shared, own_root = sampling_errors(data, priors)
    total = signal + own_root @ own_root.mT + data.unmeasured
    sample("effect", dist.MultivariateNormal(mean + shared, total), obs=data.effect)

    # Matheron's rule: draw effects and errors afresh, then move them to agree with the data.
    noise = sample("noise", dist.Normal().expand([2, *data.effect.shape, 1]))
    true = mean[..., None] + jnp.linalg.cholesky(signal) @ noise[0]
    gap = (data.effect - shared)[..., None] - true - own_root @ noise[1]
    return deterministic("true_effect", (true + signal @ jnp.linalg.solve(total, gap))[..., 0])


def sampling_errors(data: Data, priors: Priors) -> tuple[Any, Any]:
    """The errors that arms share through a control, and a root of the covariance of the rest."""
    size, root, share = data.effect.shape[1], data.root, jnp.asarray(data.own_share)
    if data.unknown:
        block = sample("error_root", dist.LKJCholesky(data.unknown, priors.error_concentration))
        root = root @ jnp.eye(size).at[-data.unknown :, -data.unknown :].set(block)
        if data.error_prior.size:  # with variances only, errors may explain what the data show
            expected = dist.InverseWishart(size + 3, data.error_prior)
            factor("error_prior", expected.log_prob(block @ block.T))
    if (estimated := np.isfinite(data.error_df)).any():  # then the errors are Student's t
        half = data.error_df[estimated] / 2
        inflation = sample("error_inflation", dist.InverseGamma(half, half))
        share = share * jnp.ones_like(share).at[estimated].set(inflation)
    shared = 0
    if data.control.size:
        controls = sample("control_error", dist.Normal().expand([data.control.shape[1], size]))
        shared = (root @ (data.control @ controls)[..., None])[..., 0]
    return shared, jnp.sqrt(share)[:, None, None] * root
