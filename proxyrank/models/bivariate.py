"""Each candidate on its own: (x_k, y_k) ~ N(μ, Σ + Ω_k). The Bayesian twin of `re_rho`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist

from proxyrank.archive import MIN_EXPERIMENTS, Array, Estimates, Pairs, mean_of_known
from proxyrank.models.bivariate_normal import GROUP, Data, Moments, log_likelihood, total_covariance
from proxyrank.models.convergence import convergence
from proxyrank.models.posterior import DRAW, Fitted, Variables
from proxyrank.models.priors import Priors
from proxyrank.models.sampling import Sampler, sample, sample_prior

UNKNOWN_COVARIANCE = (
    "Where the archive lacks a sampling covariance with the north star, it is carried as "
    "uncertainty, and the result rests on its prior."
)


def model(data: Data, priors: Priors) -> None:
    """Effects are centred and in spreads. True effects are integrated out."""
    with numpyro.plate("candidate", len(data.x)):
        sites = {
            "mean": numpyro.sample("mean", dist.Normal(0, priors.mean_scale)),
            "north_star_mean": numpyro.sample("north_star_mean", dist.Normal(0, priors.mean_scale)),
            "sd": numpyro.sample("sd", dist.HalfNormal(priors.sd_scale)),
            "north_star_sd": numpyro.sample("north_star_sd", dist.HalfNormal(priors.sd_scale)),
            "rho": _correlation("rho", priors.rho_concentration),
        }
        if data.unknown is not None:
            concentration = priors.error_concentration
            sites["error_correlation"] = _correlation("error_correlation", concentration)
    numpyro.factor("effects", log_likelihood(_moments(sites), data))


def _moments(sites: Mapping[str, Any]) -> Moments:
    p = {name: values[:, None] for name, values in sites.items()}
    return Moments(
        mean_x=p["mean"],
        mean_y=p["north_star_mean"],
        xx=p["sd"] ** 2,
        yy=p["north_star_sd"] ** 2,
        xy=p["rho"] * p["sd"] * p["north_star_sd"],
        error_correlation=p.get("error_correlation", 0 * p["rho"]),
    )


def _correlation(name: str, concentration: float) -> Any:
    share = numpyro.sample(f"{name}_share", dist.Beta(concentration, concentration))
    return numpyro.deterministic(name, 2 * share - 1)


def fit(estimates: Estimates, priors: Priors, sampler: Sampler) -> Fitted:
    """Sample every candidate's posterior in one run."""
    pairs = estimates.pairs(standardized=False)
    scored = np.where(np.isfinite(pairs.x).sum(-1) >= MIN_EXPERIMENTS, 1, np.nan)
    cx, sx = _centre_and_spread(pairs.x, pairs.vx)
    cy, sy = _centre_and_spread(pairs.y, pairs.vy)
    x, y, vx, vy, c = pairs
    data = _padded(Pairs((x - cx) / sx, (y - cy) / sy, vx / sx**2, vy / sy**2, c / sx / sy))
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
            m = _moments({name: site[index] for name, site in draws.sites.items()})
            mean, sd = (v[:, : y.shape[1]] for v in _north_star_given_candidate(m, data))
            values[index] = scored * function(cy + sy * mean + 0 * y, sy * sd).T
        return {"north_star": ((*DRAW, "experiment", "candidate"), values)}

    def log_density(mean: Array, sd: Array) -> Array:
        return -0.5 * ((y - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)

    return Fitted(
        posterior=in_own_units(draws.sites),
        stats=draws.stats,
        prior=lambda: in_own_units(sample_prior(model, (data, priors), sampler)),
        log_likelihood=lambda: pointwise(log_density),
        posterior_predictive=lambda: pointwise(np.random.default_rng([sampler.seed, 1]).normal),
        notes=[UNKNOWN_COVARIANCE] if data.unknown is not None else [],
    )


def _north_star_given_candidate(m: Moments, data: Data) -> tuple[Array, Array]:
    """The mean and standard deviation of y_k given x_k."""
    xx, yy, xy = total_covariance(m, data)
    return m.mean_y + xy / xx * (data.x - m.mean_x), np.sqrt(yy - xy**2 / xx)


def _padded(pairs: Pairs) -> Data:
    padding = ((0, 0), (0, -pairs.x.shape[1] % GROUP))
    x, y, vx, vy, c = (np.pad(values, padding, constant_values=np.nan) for values in pairs)
    present = ~np.isnan(x)
    unknown = np.where(present & np.isnan(c), np.sqrt(vx * vy), 0)
    x, y, c = np.nan_to_num((x, y, c))
    vx, vy = np.nan_to_num((vx, vy), nan=1)
    return Data(1.0 * present, x, y, vx, vy, c, unknown if unknown.any() else None)


def _centre_and_spread(effect: Array, variance: Array) -> tuple[Array, Array]:
    centre = mean_of_known(effect, -1)[:, None]
    square = np.maximum(mean_of_known((effect - centre) ** 2, -1), mean_of_known(variance, -1))
    return centre, np.sqrt(square)[:, None]
