"""What a chain is given, and where it stands. The names are those of the model's NumPyro sites."""

from typing import Any, NamedTuple, Self

import numpy as np

from proxyrank.models.gibbs.compiling import Array
from proxyrank.models.priors import LogNormal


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


class Prior(NamedTuple):
    """`Priors`, and for each power on the grid, what it expects of the candidates."""

    log_density: Array
    correlation: Array
    inverse: Array
    slope_centre: Array
    slope_trust: Array
    weight: float
    north_star_weight: LogNormal
    typical_sd: LogNormal
    north_star_scale: LogNormal
    tail_df: LogNormal
    error_scatter: Array  # P's prior is |P|^(-error_power / 2) exp(-tr(P⁻¹ error_scatter) / 2)
    error_power: float


SCALARS = np.dtype(
    [("power", np.int64)]  # a position on the grid
    + [
        (name, float)
        for name in (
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
    usual_residual: Array  # 1 / diag(P⁻¹) during the warm-up
    reading_mean: Array  # of each measured y_k given x_k
    reading_sd: Array

    @classmethod
    def of(cls, record: Array) -> Self:
        return cls(*(record[name][0] for name in cls._fields))


def state_dtype(count: int, size: int) -> np.dtype:
    fields: list[Any] = [(name, float, (size,)) for name in ("mean", "usual_residual")]
    fields += [(name, float, (size - 1,)) for name in ("slope", "typical_sd")]
    fields += [(name, float, (size, size)) for name in ("scale_matrix", "error_correlation")]
    fields += [(name, float, (size, count)) for name in ("true", "own", "shared")]
    fields += [
        (name, float, (count,))
        for name in ("scale", "error_variance", "reading_mean", "reading_sd")
    ]
    return np.dtype([("scalars", SCALARS), ("sigma_x", float, (size - 1, size - 1)), *fields])
