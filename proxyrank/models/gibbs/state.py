"""What a chain is given, and where it stands. The names are those of the model's NumPyro sites."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.hierarchical.data import UNMEASURED, Data
from proxyrank.models.hierarchical.expectations import expected_correlation, slope_pattern
from proxyrank.models.hierarchical.moments import Moments
from proxyrank.models.hierarchical.population import joined
from proxyrank.models.priors import LogNormal, Priors

# `power` is sampled on a grid (Ritter and Tanner 1992), so that its matrices are computed once.
# These are its points, in prior standard deviations.
POWER_GRID = np.linspace(-4, 4, 113)


def experiments_last(values: Array) -> Array:
    return np.array(np.moveaxis(values, 0, -1), float, order="C")


class Readings(NamedTuple):
    """`Data`, with experiments last. Error k is root_k (shared_k + own_k), own_k ~ N(0, v_k P)."""

    effect: Array
    unmeasured: Array  # (metric, experiment): the variance to add
    root: Array
    known: Array  # Ω_k = known_k + P ∘ unknown_sd_k unknown_sd_k'
    unknown_sd: Array
    unknown: int
    direction: Array  # (metric, metric, experiment): how `own` falls as one true effect rises
    error_df: Array
    estimated: bool  # whether any of those is finite
    own_share: Array
    control: Array  # (experiment,): which control it shares, or -1
    controls: int

    @classmethod
    def of(cls, data: Data) -> Self:
        size = data.effect.shape[1]
        known = data.root[..., : size - data.unknown]
        controls = data.control.shape[1]
        return cls(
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


class Prior(NamedTuple):
    """`Priors`, and for each power on the grid, what it expects of the candidates."""

    log_density: Array
    correlation: Array
    inverse: Array
    slope_centre: Array
    slope_trust: Array
    weight: LogNormal
    north_star_weight_ratio: LogNormal
    typical_sd: LogNormal
    north_star_scale: LogNormal
    tail_df: LogNormal
    error_scatter: Array  # P's prior is |P|^(-error_power / 2) exp(-tr(P⁻¹ error_scatter) / 2)
    error_power: float

    @classmethod
    def of(cls, data: Data, priors: Priors) -> Self:
        expected = expected_correlation(np.linalg.eigh(data.error_correlation), powers(priors))
        centre, inverse, trust = slope_pattern(expected, priors)
        # LKJ's power of |P|, and then the inverse Wishart's.
        error_power, error_scatter = (
            2 - 2 * priors.error_concentration,
            np.zeros((data.unknown,) * 2),
        )
        if data.error_prior.size:
            error_power, error_scatter = error_power + 2 * data.unknown + 4, data.error_prior
        sites = "weight", "north_star_weight_ratio", "typical_sd", "north_star_scale", "tail_df"
        return cls(
            log_density=-(POWER_GRID**2) / 2,
            correlation=expected[:, 1:, 1:].copy(),
            inverse=inverse.copy(),
            slope_centre=centre.copy(),
            slope_trust=trust.copy(),
            error_scatter=error_scatter.copy(),
            error_power=float(error_power),
            **{site: data.prior(priors, site) for site in sites},
        )


def powers(priors: Priors) -> Array:
    loc, scale = priors.lognormal("power")
    return np.exp(loc + scale * POWER_GRID)


SCALARS = np.dtype(
    [("power", np.int64)]  # a position on the grid
    + [
        (name, float)
        for name in (
            "weight",
            "north_star_weight",
            "tail_df",
            "residual_sd",
            "intercept",
            "mean_precision",
        )
    ]
)


class State(NamedTuple):
    """One chain: views of a record of `state_dtype`."""

    scalars: Any
    mean: Array
    scale_matrix: Array
    sigma_x: Array
    slope: Array
    typical_sd: Array
    scale: Array
    true: Array
    own: Array
    shared: Array
    error_variance: Array  # v_k
    error_correlation: Array  # P
    reading_mean: Array  # of each measured y_k given x_k
    reading_sd: Array


def state_dtype(count: int, size: int) -> np.dtype:
    fields: list[Any] = [("mean", float, (size,))]
    fields += [(name, float, (size - 1,)) for name in ("slope", "typical_sd")]
    fields += [(name, float, (size, size)) for name in ("scale_matrix", "error_correlation")]
    fields += [(name, float, (size, count)) for name in ("true", "own", "shared")]
    fields += [
        (name, float, (count,))
        for name in ("scale", "error_variance", "reading_mean", "reading_sd")
    ]
    return np.dtype([("scalars", SCALARS), ("sigma_x", float, (size - 1, size - 1)), *fields])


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
    scalars["weight"] = scalars["north_star_weight"] = scattered(np.exp(prior.weight.loc))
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
    return state
