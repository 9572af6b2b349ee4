"""Does a world resemble an archive? Where each real statistic falls among simulated archives."""

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array, Estimates, mean_of_known
from proxyrank.errors import InputError, listing
from proxyrank.estimators.descriptive import effective_size, reliability
from proxyrank.progress import progress_bar
from proxyrank.ranking import score_estimates
from proxyrank.sim.generator import draw_estimates, replicate_blocks
from proxyrank.sim.world import World

# Each is defined for nearly every archive, so that none is judged on a selected few.
SCORES = ("ols_r", "ols_slope", "deming_slope", "obs_corr", "share_significant")
STATISTICS = (*SCORES, "effective_size", "reliability")
BAND = (0.05, 0.95)
FEWEST_REPLICATES = 20
# The band should hold 90% of the metrics. They move together, so only far fewer is a misfit.
LEAST_INSIDE = 0.5


def audit(archive: Archive, world: World, *, replicates: int = 200, seed: int = 0) -> xr.Dataset:
    """Place the archive's statistics among those of simulated archives of its size.

    Returns:
        By `statistic` and `metric`: the `observed` value, the simulated `median`, `lower` and
        `upper` (5% and 95%), its `percentile` among them, and `z`, its distance from the median in
        simulated standard deviations. By `statistic`: the mean of z (`departure`), the standard
        deviation of z (`spread`), the share of metrics `inside` the band, and `misfit`, where that
        is under half. A spread well above 1 shows differences that the world misses.
    """
    size, metrics = len(archive.experiments), archive.metrics + archive.composites
    if odd := set(metrics) ^ set(world.labels):
        raise InputError(
            f"the archive and the world do not share {listing(sorted(odd))}. Audit a world that "
            "was calibrated to this archive."
        )
    if replicates < FEWEST_REPLICATES:
        raise InputError(f"`replicates` is {replicates}. Give at least {FEWEST_REPLICATES}.")
    parts = [
        _statistics(draw_estimates(world, size, [(seed, replicate) for replicate in block]))
        for block in progress_bar(replicate_blocks(world, size, replicates), label="Auditing")
    ]
    simulated = np.concatenate(parts)[..., [world.labels.index(name) for name in metrics]]
    observed = _statistics(archive.estimates)

    known = ~np.isnan(simulated).all(0)
    lower, median, upper = quantiles = np.full((3, *observed.shape), np.nan)
    quantiles[:, known] = np.nanquantile(simulated[:, known], [BAND[0], 0.5, BAND[1]], axis=0)
    # A statistic that the world holds fixed differs from the archive's by rounding alone.
    gap = np.where(np.isclose(observed, simulated, rtol=1e-9, atol=0), 0, observed - simulated)
    percentile = mean_of_known(np.sign(gap) + 1, 0) / 2
    z = (observed - median) / np.where(
        upper - lower > 1e-9 * np.abs(median), _sd(simulated, 0), np.nan
    )
    inside = (BAND[0] <= percentile) & (percentile <= BAND[1])

    cells = {"observed": observed, "median": median, "lower": lower, "upper": upper}
    cells |= {"percentile": percentile, "z": z}
    totals = {"departure": mean_of_known(z, 1), "spread": _sd(z, 1)}
    totals["inside"] = mean_of_known(inside + 0 * percentile, 1)
    totals["misfit"] = totals["inside"] < LEAST_INSIDE
    return xr.Dataset(
        {name: (("statistic", "metric"), values) for name, values in cells.items()}
        | {name: ("statistic", values) for name, values in totals.items()},
        {"statistic": list(STATISTICS), "metric": metrics},
        {"north_star": archive.north_star, "replicates": replicates},
    )


def _statistics(estimates: Estimates) -> Array:
    """(..., statistic, metric). The north star has no scores."""
    scores = np.insert(score_estimates(estimates, SCORES), 0, np.nan, axis=-1)
    effect, variance = estimates.expanded.effect.mT, estimates.expanded.variance.mT
    described = np.stack([effective_size(effect), reliability(effect, variance)], -2)
    return np.concatenate([scores, described], -2)


def _sd(values: Array, axis: int) -> Array:
    deviations = values - np.expand_dims(mean_of_known(values, axis), axis)
    return np.sqrt(mean_of_known(deviations**2, axis))
