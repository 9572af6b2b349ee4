"""From the model's data and priors to what the compiled steps read, and where they start."""

import numpy as np
from numpy.random import Generator

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.gibbs.state import Prior, Readings, state_dtype
from proxyrank.models.hierarchical.data import UNMEASURED, Data
from proxyrank.models.hierarchical.expectations import expected_correlation, slope_pattern
from proxyrank.models.hierarchical.moments import Moments
from proxyrank.models.hierarchical.population import joined
from proxyrank.models.priors import Priors

# `power` is sampled on a grid (Ritter and Tanner 1992), so that its matrices are computed once.
# These are its points, in prior standard deviations.
POWER_GRID = np.linspace(-4, 4, 113)


def experiments_last(values: Array) -> Array:
    return np.array(np.moveaxis(values, 0, -1), float, order="C")


def readings_of(data: Data) -> Readings:
    size = data.effect.shape[1]
    known = data.root[..., : size - data.unknown]
    controls = data.control.shape[1]
    return Readings(
        effect=experiments_last(data.effect),
        unmeasured=experiments_last(UNMEASURED * ~data.measured),
        root=experiments_last(data.root),
        known=experiments_last(known @ known.mT),
        unknown_sd=experiments_last(
            np.linalg.diagonal(data.root) * (np.arange(size) >= known.shape[-1])
        ),
        unknown=data.unknown,
        direction=experiments_last((np.linalg.inv(data.root) * data.measured[:, None]).mT),
        error_df=experiments_last(data.error_df),
        estimated=bool(np.isfinite(data.error_df).any()),
        own_share=experiments_last(data.own_share),
        control=(data.control > 0) @ np.arange(1, 1 + controls) - 1,
        controls=controls,
    )


def prior_of(data: Data, priors: Priors) -> Prior:
    expected = expected_correlation(np.linalg.eigh(data.error_correlation), powers(priors))
    centre, inverse, trust = slope_pattern(expected, priors)
    # LKJ's power of |P|, and then the inverse Wishart's.
    error_power, error_scatter = (
        2 - 2 * priors.error_concentration,
        np.zeros((data.unknown,) * 2),
    )
    if data.error_prior.size:
        error_power, error_scatter = error_power + 2 * data.unknown + 4, data.error_prior
    sites = "north_star_weight", "typical_sd", "north_star_scale", "tail_df"
    return Prior(
        log_density=-(POWER_GRID**2) / 2,
        correlation=expected[:, 1:, 1:].copy(),
        inverse=inverse.copy(),
        slope_centre=centre.copy(),
        slope_trust=trust.copy(),
        error_scatter=error_scatter.copy(),
        weight=float(priors.prior_experiments),
        error_power=float(error_power),
        **{site: data.prior(priors, site) for site in sites},
    )


def powers(priors: Priors) -> Array:
    loc, scale = priors.lognormal("power")
    return np.exp(loc + scale * POWER_GRID)


def starting_states(
    data: Data, moments: Moments, prior: Prior, chains: int, rng: Generator
) -> Array:
    """A record for each chain, scattered about the moment estimates."""
    count, size = data.effect.shape
    state, middle = np.zeros(chains, state_dtype(count, size)), len(POWER_GRID) // 2

    def scattered(value: Array | float) -> Array:
        return value * rng.lognormal(0, 0.3, (chains, *np.shape(value)))

    scalars = state["scalars"]
    scalars["power"] = middle + rng.integers(-middle // 8, middle // 8, chains)
    scalars["north_star_weight"] = scattered(np.exp(prior.north_star_weight.loc))
    scalars["tail_df"] = scattered(np.exp(prior.tail_df.loc))
    scalars["residual_sd"] = scattered(moments.sd[0] / 2)
    state["mean"], state["scale"] = moments.mean, moments.scale
    state["typical_sd"] = scattered(moments.sd[1:])
    state["sigma_x"] = prior.correlation[scalars["power"]] * outer(state["typical_sd"])
    state["scale_matrix"] = joined(state["sigma_x"], state["slope"], scalars["residual_sd"] ** 2)
    state["error_variance"] = data.own_share
    state["error_correlation"] = moments.apparent_correlation(
        data.root, slice(size - data.unknown, size), size / (size + count)
    )
    state["usual_residual"] = 1 / np.linalg.diagonal(np.linalg.inv(state["error_correlation"]))
    return state
