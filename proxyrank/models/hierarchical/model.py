"""The NumPyro model of the north star given the candidates, which `pooled` and `joint` share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from proxyrank.archive import Array
from proxyrank.models.hierarchical.regression import MEAN_SD, Regression, student_narrowing
from proxyrank.models.priors import Priors


class Hint(NamedTuple):
    """Roughly what the data say of each element: a log-likelihood pull · x - precision · x² / 2."""

    precision: Array | jax.Array
    pull: Array | jax.Array

    def through(self, features: jax.Array, variances: jax.Array) -> "Hint":
        """The hint for t, when x ~ N(features · t, variances)."""
        passed = 1 / (1 + self.precision * variances)
        return Hint((passed * self.precision) @ features**2, (passed * self.pull) @ features)


def north_star_model(regression: Regression, hint: Hint, priors: Priors) -> None:
    """The regression of `regression.py`, under a prior that learns how far to trust Ω.

        (level, slope) ~ Normal(slope_mean · (mean of r, 1), (level_sd, slope_sd))
        b ~ Normal(the b that gives ρ_j = level + slope · r_j, spread² · variances)
        y_k | x_k ~ StudentT(residual_df) about E(y_k | x_k), with variance near Var(y_k | x_k)

    The `hint` about b shapes the sampler's coordinates and leaves the posterior as it is.
    """
    spread = numpyro.sample("spread", dist.LogNormal(np.log(priors.spread), priors.spread_log_sd))
    direct = numpyro.sample("direct", dist.LogNormal(np.log(priors.direct), priors.direct_log_sd))
    features, variances = regression.prior_shape(direct)
    variances = spread**2 * variances
    of_trend = hint.through(features, variances)
    trend = _normal("trend", regression.trend_mean(priors), np.square(priors.trend_sd), of_trend)
    b = _normal("b", features @ trend, variances, hint)

    mean = numpyro.sample("mean", dist.Normal(0, MEAN_SD))
    residual_sd = numpyro.sample("residual_sd", dist.HalfNormal(priors.residual_scale))
    df = numpyro.sample("residual_df", dist.LogNormal(np.log(priors.residual_df), 1))
    free_error = jnp.zeros(len(regression.error_axes))
    if len(free_error):
        free_error = numpyro.sample("free_error", dist.Normal(free_error, priors.error_scale))

    error = regression.error_loadings(free_error)
    centre, variance = regression.moments(mean, b, residual_sd, error)
    scale = jnp.sqrt(variance * student_narrowing(df))
    response = dist.StudentT(df, centre, scale).mask(regression.seen)
    numpyro.sample("response", response, obs=regression.response)


def _normal(
    name: str, mean: Array | jax.Array, variance: Array | jax.Array, hint: Hint
) -> jax.Array:
    """A normal variable, sampled in units of the posterior that the hint implies.

    This is non-centred where the data are weak and centred where they are strong, whatever the
    prior's scales, so the sampler meets no funnel.
    """
    narrowing = 1 / (1 + hint.precision * variance)
    shift = narrowing * variance * (hint.pull - hint.precision * mean)
    scale = jnp.sqrt(narrowing * variance)
    z = numpyro.sample(f"{name}_standardized", dist.Normal(-shift / scale, narrowing**-0.5))
    return numpyro.deterministic(name, mean + shift + scale * z)
