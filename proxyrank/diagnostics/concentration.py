"""How few experiments carry the ranking: effective size, leverage, standard errors."""

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array, mean_of_known
from proxyrank.diagnostics import resampling
from proxyrank.errors import need_seed
from proxyrank.estimators import descriptive


def size(archive: Archive) -> xr.Dataset:
    """How many experiments' worth of leverage each candidate has.

    Returns:
        `effective_size`, (Σ d²)² / Σ d⁴ with d_k = x_k - x̄, beside the count of `experiments`
        that measure both it and the north star; and each experiment's `leverage`, d_k² / Σ d².
    """
    x = archive.estimates.pairs().x
    return xr.Dataset(
        {
            "effective_size": ("candidate", descriptive.effective_size(x)),
            "experiments": ("candidate", np.count_nonzero(~np.isnan(x), axis=-1)),
            "leverage": (("candidate", "experiment"), leverage(x)),
        },
        {"candidate": archive.candidates, "experiment": archive.experiments},
    )


def standard_errors(archive: Archive, *, resamples: int = 1000, seed: int = 0) -> xr.Dataset:
    """The textbook standard error of each `ols_slope`, against a bootstrap over experiments.

    Returns:
        By `candidate`: `closed_form`, √((s_yy / s_xx - b²) / (K - 2)); `bootstrap`; and their
        `ratio`. Above 1, the textbook formula overstates the precision.
    """
    x, y, *_ = archive.estimates.pairs()
    draws = resampling.bootstrap(archive.parents, resamples, np.random.default_rng(need_seed(seed)))
    weights = np.vstack([np.ones(x.shape[-1]), draws])
    xx, xy, yy = resampling.second_moments(x, y, weights)
    xx[xx <= 0] = np.nan
    slope, count = xy / xx, np.count_nonzero(~np.isnan(x), axis=-1)
    closed_form = np.sqrt(np.maximum(yy[0] / xx[0] - slope[0] ** 2, 0) / (count - 2))
    bootstrap = np.sqrt(mean_of_known((slope[1:] - mean_of_known(slope[1:], 0)) ** 2, 0))
    ratio = bootstrap / np.where(closed_form > 0, closed_form, np.nan)
    columns = {"closed_form": closed_form, "bootstrap": bootstrap, "ratio": ratio}
    return xr.Dataset(
        {name: ("candidate", values) for name, values in columns.items()},
        {"candidate": archive.candidates},
    )


def leverage(effect: Array) -> Array:
    """d_k² / Σ d² along the last axis."""
    squares = (effect - mean_of_known(effect, -1)[..., None]) ** 2
    with np.errstate(invalid="ignore"):
        return np.asarray(squares / np.nansum(squares, -1, keepdims=True))
