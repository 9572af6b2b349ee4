"""Each candidate on its own: (x_k, y_k) ~ N(μ, Σ + Ω_k). The Bayesian twin of `re_rho`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from proxyrank.archive import MIN_EXPERIMENTS, Array, Estimates, mean_of_known
from proxyrank.models.convergence import convergence
from proxyrank.models.posterior import DRAW, Fitted, Variables
from proxyrank.models.priors import Priors
from proxyrank.models.sampling import Sampler, sample, sample_prior

UNKNOWN_COVARIANCE = (
    "Where the archive lacks a sampling covariance with the north star, it is carried as "
    "uncertainty, and the result rests on its prior."
)


class Data(NamedTuple):
    """Centred effects and Ω_k in spreads, as arrays (candidate, experiment) without NaN."""

    present: Any  # 1 or 0
    x: Any
    y: Any
    vx: Any
    vy: Any
    c: Any  # zero where unknown
    unknown: Any  # √(vx vy) where c is unknown, and zero elsewhere; None if every c is known


def model(data: Data, priors: Priors) -> None:
    """x_k ~ N(μ_x, σ_x² + vx_k), and y_k given x_k as in `north_star_given_candidate`."""
    with numpyro.plate("candidate", len(data.x)):
        p = {
            "mean": numpyro.sample("mean", dist.Normal(0, priors.mean_scale)),
            "north_star_mean": numpyro.sample("north_star_mean", dist.Normal(0, priors.mean_scale)),
            "sd": numpyro.sample("sd", dist.HalfNormal(priors.sd_scale)),
            "north_star_sd": numpyro.sample("north_star_sd", dist.HalfNormal(priors.sd_scale)),
            "rho": _correlation("rho", priors.rho_concentration),
        }
        if data.unknown is not None:
            p["error_correlation"] = _correlation("error_correlation", priors.error_concentration)
        p = {name: value[:, None] for name, value in p.items()}
        mean, variance = north_star_given_candidate(p, data)
        candidate_variance = p["sd"] ** 2 + data.vx
        deviance = (
            jnp.log(candidate_variance * variance)
            + (data.x - p["mean"]) ** 2 / candidate_variance
            + (data.y - mean) ** 2 / variance
        )
        numpyro.factor("effects", -0.5 * (data.present * deviance).sum(-1))


def north_star_given_candidate(p: Mapping[str, Any], data: Data) -> tuple[Any, Any]:
    """The mean and variance of y_k given x_k.

    With a = σ_x² + vx_k and b = ρ σ_x σ_y + c_k: μ_y + (b / a)(x_k - μ_x) and σ_y² + vy_k - b² / a.
    """
    c = data.c if data.unknown is None else data.c + p["error_correlation"] * data.unknown
    covariance = p["rho"] * p["sd"] * p["north_star_sd"] + c
    slope = covariance / (p["sd"] ** 2 + data.vx)
    mean = p["north_star_mean"] + slope * (data.x - p["mean"])
    return mean, p["north_star_sd"] ** 2 + data.vy - slope * covariance


def _correlation(name: str, concentration: float) -> Any:
    share = numpyro.sample(f"{name}_share", dist.Beta(concentration, concentration))
    return numpyro.deterministic(name, 2 * share - 1)


def fit(estimates: Estimates, priors: Priors, sampler: Sampler) -> Fitted:
    """Sample every candidate's posterior in one run."""
    x, y, vx, vy, c = estimates.pairs(standardized=False)
    present = ~np.isnan(x)
    scored = np.where(present.sum(-1) >= MIN_EXPERIMENTS, 1, np.nan)
    (cx, sx), (cy, sy) = _centre_and_spread(x, vx), _centre_and_spread(y, vy)
    lacking = present & np.isnan(c)
    data = Data(
        present * 1.0,
        np.nan_to_num((x - cx) / sx),
        np.nan_to_num((y - cy) / sy),
        np.nan_to_num(vx / sx**2, nan=1),
        np.nan_to_num(vy / sy**2, nan=1),
        np.nan_to_num(c / sx / sy),
        np.where(lacking, np.sqrt(vx) / sx * np.sqrt(vy) / sy, 0) if lacking.any() else None,
    )
    draws = sample(
        model,
        (data, priors),
        sampler,
        blocks=len(x),
        mixed=lambda draws: convergence([draws.sites["rho"]], draws.stats["diverging"]).mixed,
    )

    def in_own_units(sites: Mapping[str, Array]) -> Variables:
        values = {name: sites[name] for name in ("rho", "error_correlation") if name in sites}
        for prefix, centre, spread in (("", cx, sx), ("north_star_", cy, sy)):
            values[f"{prefix}mean"] = centre.T + spread.T * sites[f"{prefix}mean"]
            values[f"{prefix}sd"] = spread.T * sites[f"{prefix}sd"]
        return {name: ((*DRAW, "candidate"), scored * v) for name, v in values.items()}

    def pointwise(function: Callable[[Array, Array], Array]) -> Variables:
        shape = draws.sites["rho"].shape[:2]
        values = np.empty((*shape, *x.T.shape), np.float32)
        for index in np.ndindex(shape):
            p = {name: site[index][:, None] for name, site in draws.sites.items()}
            mean, variance = north_star_given_candidate(p, data)
            values[index] = function(cy + sy * mean + 0 * y, sy * np.sqrt(variance)).T * scored
        return {"north_star": ((*DRAW, "experiment", "candidate"), values)}

    def log_density(mean: Array, sd: Array) -> Array:
        return -0.5 * ((y - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)

    return Fitted(
        posterior=in_own_units(draws.sites),
        stats=draws.stats,
        prior=lambda: in_own_units(sample_prior(model, (data, priors), sampler)),
        log_likelihood=lambda: pointwise(log_density),
        posterior_predictive=lambda: pointwise(np.random.default_rng([sampler.seed, 1]).normal),
        notes=[UNKNOWN_COVARIANCE] if lacking.any() else [],
    )


def _centre_and_spread(effect: Array, variance: Array) -> tuple[Array, Array]:
    centre = mean_of_known(effect, -1)[:, None]
    square = np.maximum(mean_of_known((effect - centre) ** 2, -1), mean_of_known(variance, -1))
    return centre, np.sqrt(square)[:, None]
