"""How much of each metric's spread across experiments is true effect, not sampling error."""

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array
from proxyrank.diagnostics import resampling
from proxyrank.errors import need_seed
from proxyrank.estimators import descriptive
from proxyrank.variance.floor import in_batches, resolution_floor

MANY_UNITS = 1e6


def reliability(archive: Archive, *, resamples: int = 1000, seed: int = 0) -> xr.Dataset:
    """1 - v̄ / s² for every `metric`, the north star first.

    Returns:
        The `estimate`, and its 90% bootstrap interval over experiments, `lower` to `upper`.
    """
    plain = archive.estimates.expanded
    effect, variance = plain.effect.T, plain.variance.T
    weights = resampling.bootstrap(
        archive.parents, resamples, np.random.default_rng(need_seed(seed))
    )
    resampled = resampling.Resampled.of(effect, weights)
    spread = resampled.covariance(resampled)
    draws = 1 - resampling.mean(variance, weights) / np.where(spread > 0, spread, np.nan)
    lower, upper = resampling.quantiles(draws)
    columns = {
        "estimate": descriptive.reliability(effect, variance),
        "lower": lower,
        "upper": upper,
    }
    return xr.Dataset(
        {name: ("metric", values) for name, values in columns.items()},
        {"metric": [archive.north_star, *archive.candidates]},
    )


def north_star(archive: Archive, *, resamples: int = 1000, seed: int = 0) -> xr.Dataset:
    """The north star's true-effect variance, as a share of its total, against its floor.

    The `measure` is `reliability`, or `weighted`: 1 - (K - 1) / Q, with Cochran's Q. That one
    weights experiments by their precision, so it resolves more when they differ in size. Where
    the archive knows its arms' sizes, the floor allows for the error in their variances.

    Returns:
        By `measure`: the `estimate`, its `floor` under zero true effects, and `resolved`.
    """
    measured = ~np.isnan(archive.estimates.effect[:, 0])
    effect, variance = (
        v[measured, 0] for v in (archive.estimates.effect, archive.estimates.variance)
    )
    parents = archive.parents[measured]
    freedom, rng = _degrees_of_freedom(archive)[measured], np.random.default_rng(need_seed(seed))
    # Arms that share a control share its error: half of their variance, if arms are equal.
    shared = np.where(np.bincount(parents)[parents] > 1, 0.5, 0)

    def null(count: int) -> Array:
        control = rng.standard_normal((count, parents.max() + 1))[:, parents]
        own = rng.standard_normal(control.shape)
        z = np.sqrt(shared) * control + np.sqrt(1 - shared) * own
        estimated = variance * rng.chisquare(freedom, z.shape) / freedom
        return _true_shares(np.sqrt(variance) * z, estimated)

    estimate = _true_shares(effect, variance)
    draws = in_batches(null, resamples, numbers_per_draw=len(effect), label="north star's floor")
    floor = resolution_floor(draws)
    columns = {"estimate": estimate, "floor": floor, "resolved": estimate > floor}
    return xr.Dataset(
        {name: ("measure", values) for name, values in columns.items()},
        {"measure": ["reliability", "weighted"]},
    )


def _degrees_of_freedom(archive: Archive) -> Array:
    """Variances from few units spread the z-scores out, which must not pass for signal."""
    arms = [archive.data.get(f"{arm}_units", np.nan) for arm in ("treatment", "control")]
    units = np.broadcast_to(arms[0] + arms[1], len(archive.experiments))
    return np.maximum(np.fmin(units, MANY_UNITS) - 2, 1)


def _true_shares(effect: Array, variance: Array) -> Array:
    centre = np.average(effect, axis=-1, weights=1 / variance, keepdims=True)
    q = ((effect - centre) ** 2 / variance).sum(-1)
    weighted = 1 - (effect.shape[-1] - 1) / np.where(np.ptp(effect, axis=-1) > 0, q, np.nan)
    return np.stack([descriptive.reliability(effect, variance), weighted], axis=-1)
