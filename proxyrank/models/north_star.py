"""The NumPyro model of the north star given the candidates, which `pooled` and `joint` share."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.reparam import LocScaleReparam

from proxyrank.archive import Array
from proxyrank.models.priors import Priors
from proxyrank.models.regression import MEAN_SD, Regression


def north_star_model(regression: Regression, centred: Array, priors: Priors) -> None:
    """The regression of `regression.py`, under a prior that learns how far to trust Ω.

        (level, slope) ~ Normal(0, (level_sd, slope_sd))
        b ~ Normal(the b that gives ρ_j = level + slope · r_j, spread² · variances)
        y_k | x_k ~ StudentT(residual_df, E(y_k | x_k), √Var(y_k | x_k))

    `centred` changes only the sampler's geometry: each b_i is centred as far as the data fix it.
    """
    trend = numpyro.sample("trend", dist.Normal(0, jnp.array(priors.trend_sd)))
    spread = numpyro.sample("spread", dist.LogNormal(np.log(priors.spread), priors.spread_log_sd))
    direct = numpyro.sample("direct", dist.LogNormal(np.log(priors.direct), priors.direct_log_sd))
    features, variances = regression.prior_shape(direct)
    with numpyro.handlers.reparam(config={"b": LocScaleReparam(centred)}):
        b = numpyro.sample("b", dist.Normal(features @ trend, spread * jnp.sqrt(variances)))

    mean = numpyro.sample("mean", dist.Normal(0, MEAN_SD))
    residual_sd = numpyro.sample("residual_sd", dist.HalfNormal(priors.residual_scale))
    df = numpyro.sample("residual_df", dist.LogNormal(np.log(priors.residual_df), 1))
    free_error = jnp.zeros(len(regression.error_axes))
    if len(free_error):
        free_error = numpyro.sample("free_error", dist.Normal(free_error, priors.error_scale))

    error = regression.error_loadings(free_error)
    centre, variance = regression.moments(mean, b, residual_sd, error)
    response = dist.StudentT(df, centre, jnp.sqrt(variance)).mask(regression.seen)
    numpyro.sample("response", response, obs=regression.response)
