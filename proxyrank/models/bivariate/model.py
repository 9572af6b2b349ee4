"""The NumPyro model, for all candidates at once, with the true effects integrated out.

    μ_x, μ_y ~ N(0, mean_scale²)      σ_x, σ_y ~ half-normal(sd_scale)      (1 + ρ) / 2 ~ Beta(a, a)
    (x_k, y_k) ~ N(μ, Σ + Ω_k)        Σ = [[σ_x², ρ σ_x σ_y], [ρ σ_x σ_y, σ_y²]]

NUTS moves standard deviations that carry a sign. So it passes through zero, where on a log scale it
would linger. The priors are symmetric, so |σ| and the sign-corrected ρ have the priors above.
"""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions.transforms import ParameterFreeTransform

from proxyrank.archive import Array
from proxyrank.models.bivariate.likelihood import Data, Moments, log_likelihood
from proxyrank.models.priors import Priors


def model(data: Data, floor_x: Array, floor_y: Array, priors: Priors) -> None:
    """The floors say where each σ is lost in the errors. They shape the sampling, not the prior."""
    with numpyro.plate("candidate", len(data.x)):
        mean_x = numpyro.sample("mean", dist.Normal(0, priors.mean_scale))
        mean_y = numpyro.sample("north_star_mean", dist.Normal(0, priors.mean_scale))
        sd_x = _signed_sd("sd_x_position", priors.sd_scale, floor_x)
        sd_y = _signed_sd("sd_y_position", priors.sd_scale, floor_y)
        rho = _correlation("rho_position", priors.rho_concentration)
        numpyro.deterministic("sd", jnp.abs(sd_x))
        numpyro.deterministic("north_star_sd", jnp.abs(sd_y))
        numpyro.deterministic("rho", rho * jnp.sign(sd_x * sd_y))
        error = 0
        if data.unknown is not None:
            error = _correlation("error_position", priors.error_concentration)
            numpyro.deterministic("error_correlation", error)
    moments = Moments.of(mean_x, mean_y, sd_x, sd_y, rho, error)
    numpyro.factor("effects", log_likelihood(moments, data))


def _correlation(name: str, concentration: float) -> Any:
    return 2 * numpyro.sample(name, dist.Beta(concentration, concentration)) - 1


def _signed_sd(name: str, scale: float, floor: Array) -> Any:
    """N(0, scale²), moved as asinh(σ / floor): linear below the floor, logarithmic above it."""
    position = dist.TransformedDistribution(dist.Normal(0, scale / floor), _Asinh())
    return floor * jnp.sinh(numpyro.sample(name, position))


class _Asinh(ParameterFreeTransform):
    def __call__(self, x: Any) -> Any:
        return jnp.arcsinh(x)

    def _inverse(self, y: Any) -> Any:
        return jnp.sinh(y)

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Any = None) -> Any:
        return -0.5 * jnp.log1p(x**2)
