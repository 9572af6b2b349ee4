"""Each experiment's true effects on one candidate and the north star, as `bivariate` sees them."""

import numpy as np
import xarray as xr

from proxyrank.archive import Array
from proxyrank.errors import InputError, listing
from proxyrank.models.posterior import settings_of

DRAWS_USED = 400


def shrunken_effects(posterior: xr.DataTree, candidate: str) -> xr.Dataset:
    """The posterior mean of μ + Σ (Σ + Ω_k)⁻¹ (effect_k - μ), for each experiment that has both.

    Returns:
        `effect`, `shrunken` and Ω_k as `error`, and the posterior means of μ and Σ as `mean` and
        `covariance`. The candidate is the first `metric`, and the north star the second.
    """
    settings = settings_of(posterior)
    if settings["model"] != "bivariate":
        raise InputError("shrinkage is shown pair by pair. Fit with `model='bivariate'`.")
    scored = posterior["posterior"]["rho"].dropna("candidate")["candidate"].values
    if candidate not in scored:
        raise InputError(f"{candidate!r} has no posterior. Choose one of {listing(scored)}.")
    draws = posterior["posterior"].to_dataset().sel(candidate=candidate)
    every = max(1, draws["rho"].size // DRAWS_USED)
    p = {name: values.values.reshape(-1, 1)[::every] for name, values in draws.items()}
    cells = posterior["constant_data"].to_dataset().sel(candidate=candidate)
    cells = cells.assign(posterior["observed_data"].to_dataset())
    cells = cells.dropna("experiment", subset=["effect", "north_star"])

    vx, vy, c = (cells[name].values for name in ("variance", "north_star_variance", "covariance"))
    c = np.where(np.isnan(c), p.get("error_correlation", 0) * np.sqrt(vx * vy), c)
    omega = _matrices(vx, vy, c)
    sigma = _matrices(
        p["sd"] ** 2, p["north_star_sd"] ** 2, p["rho"] * p["sd"] * p["north_star_sd"]
    )
    mean = np.stack([p["mean"], p["north_star_mean"]], -1)
    effect = np.stack([cells["effect"], cells["north_star"]], -1)
    shrunken = mean + (sigma @ np.linalg.solve(sigma + omega, (effect - mean)[..., None]))[..., 0]
    variables = {
        "effect": (("experiment", "metric"), effect),
        "shrunken": (("experiment", "metric"), shrunken.mean(0)),
        "error": (
            ("experiment", "metric", "other_metric"),
            omega.reshape(-1, *omega.shape[-3:]).mean(0),
        ),
        "mean": ("metric", mean.mean((0, 1))),
        "covariance": (("metric", "other_metric"), sigma.mean((0, 1))),
    }
    labels = {
        "experiment": cells["experiment"].values,
        "metric": [candidate, settings["north_star"]],
    }
    return xr.Dataset(variables, labels)


def _matrices(xx: Array, yy: Array, xy: Array) -> Array:
    entries = np.stack(np.broadcast_arrays(xx, xy, xy, yy), -1)
    return entries.reshape(*entries.shape[:-1], 2, 2)
