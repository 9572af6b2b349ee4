"""The group level, in NumPyro. Stock `MCMC(NUTS(group_model))` runs it.

    τ_k = m_g + L_g u_k + b_g e_k      u_k ~ N(μ, λ_k Σ)      e_k ~ N(0, λ_k I)

u_k is what experiment k's true effects would be under the default model. In its group g, L_g is the
identity and b_g is zero, except for a few departures. Their prior is a spike and slab, so groups
pool fully wherever the data show no difference.
"""

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import deterministic, sample

from proxyrank.models.groups.departures import (
    SHIFT_SD,
    Groups,
    group_covariance,
    loadings,
    population_by_group,
)
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.hierarchical.model import observe, population
from proxyrank.models.hierarchical.population import correlations, population_covariance
from proxyrank.models.priors import Priors


def group_model(data: Data, priors: Priors, groups: Groups) -> None:
    mean, sigma, scale = population(data, priors)
    (count, departures), code = groups.shape, groups.code

    # A share `rate` of the departures happen, each with a uniform depth. However many are
    # possible, it is as likely as not that none happens (Scott and Berger 2010).
    rate = sample("rate", dist.Beta(1, count * departures))
    lot = sample("lot", dist.Uniform().expand(groups.shape))
    depth = deterministic("depth", jnp.maximum(1 - lot / rate, 0))
    loading, unshared_sd = loadings(
        depth, sample("size", dist.Normal().expand(depth.shape)), groups
    )
    shift = sample("shift", dist.Normal(0, SHIFT_SD * groups.spread).expand(unshared_sd.shape))

    centre, signal = shift + loading @ mean, group_covariance(sigma, loading, unshared_sd)
    true = observe(data, priors, centre[code], scale[:, None, None] * signal[code])

    # u_k given τ_k, by Matheron's rule. Its covariance is read as in the default model.
    normal = sample("split", dist.Normal().expand([2, *true.shape])) * jnp.sqrt(scale)[:, None]
    fresh = normal[0] @ jnp.linalg.cholesky(sigma).T
    gap = true - centre[code] - jnp.matvec(loading[code], fresh) - unshared_sd[code] * normal[1]
    shared = mean + fresh + jnp.vecmat(gap, jnp.linalg.solve(signal, loading @ sigma)[code])
    frequency = sample("frequency", dist.Exponential().expand(scale.shape))
    frequency /= frequency.sum()
    covariance = population_covariance(shared, mean, sigma, scale, frequency)
    covariance = population_by_group(jnp.asarray(covariance), sigma, loading, unshared_sd)
    deterministic("rho", correlations(covariance, data.weights))
