"""Whether a metric's definition seems to have changed over time.

A new definition shows as a step in the metric's standard errors beside the other metrics', in its
sampling-error correlation with the north star, or in how its effects move with the north star's.
Each series is searched for one step by Pettitt's (1979) rank test.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import kolmogorov, ndtri

from proxyrank.archive import Archive, Array, mean_of_known
from proxyrank.diagnostics import strata
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.io.groups import MIN_TESTS, dates

# The chance of any false alarm in an archive, by Bonferroni's rule.
ALPHA = 0.01
# A large archive resolves steps that are too small to matter. These are the least that count: in
# the logarithm of the standard error, and in the two correlations.
LEAST_STEPS = {"standard error": np.log(1.25), "error correlation": 0.15, "link": 0.4}


def definition_changes(archive: Archive) -> xr.Dataset:
    """The largest step over time in three signs of each base metric's definition.

    Returns:
        By `sign` and `metric`: the first `day` after the step, the levels `before` and `after` it,
        its `p_value`, and whether the metric has `changed`. The level of `standard error` is the
        log of its ratio to the other metrics'. `link` is the correlation of the normal scores of
        its effects and the north star's. The north star is blamed for a step in most candidates.
    """
    days = dates(archive)
    rows = np.unique(archive.parents, return_index=True)[1]  # a test's arms are not independent
    rows = rows[~np.isnat(days[rows])]
    rows = rows[np.argsort(days[rows], kind="stable")]
    if len(rows) < 2 * MIN_TESTS or days[rows[0]] == days[rows[-1]]:
        raise CannotRun(f"give {2 * MIN_TESTS} or more experiments a `date`.")
    base, plain = np.r_[True, strata.base_metrics(archive)], archive.estimates.expanded.take(rows)
    se, scores = np.sqrt(plain.variance[:, base]), normal_scores(plain.effect[:, base])
    error_correlation = plain.north_star_covariance[:, base] / se / se[:, :1]
    series = np.stack([_beside_the_others(np.log(se)), error_correlation, scores * scores[:, :1]])
    series[1:, :, 0] = np.nan

    cut, p_value = _pettitt(series, days[rows])
    later = np.arange(len(rows))[:, None] >= cut[:, None]
    before, after = (_levels(series, scores, side) for side in (~later, later))
    changed = p_value * np.isfinite(p_value).sum() < ALPHA
    changed &= np.abs(after - before) >= np.array(list(LEAST_STEPS.values()))[:, None]
    columns = {
        "day": np.datetime_as_string(days[rows][cut]),
        "before": before,
        "after": after,
        "p_value": p_value,
        "changed": changed,
    }
    for sign in (1, 2):
        if changed[sign].sum() > max((base.sum() - 1) / 2, 1):
            clearest = np.argmin(np.where(changed[sign], p_value[sign], np.inf))
            for values in columns.values():
                values[sign, 0] = values[sign, clearest]
            changed[sign, 1:] = False
    names = np.array([archive.north_star, *archive.candidates])[base]
    return xr.Dataset(
        {name: (("sign", "metric"), values) for name, values in columns.items()},
        {"sign": list(LEAST_STEPS), "metric": names},
    )


def normal_scores(effect: Array) -> Array:
    """Each column's ranks on a standard normal scale, so that no huge experiment dominates."""
    frame = pd.DataFrame(effect)
    return ndtri(((frame.rank() - 0.5) / frame.count()).to_numpy())


def _beside_the_others(log_se: Array) -> Array:
    """Less each experiment's median, which takes out its size."""
    centred = pd.DataFrame(log_se - mean_of_known(log_se, 0))
    others = [centred.drop(columns=j).median(axis=1) for j in centred]
    return centred.to_numpy() - np.transpose(others)


def _pettitt(series: Array, days: Array) -> tuple[Array, Array]:
    """The likeliest first row after a step in each (sign, experiment, metric), and its p-value."""
    ranks = np.stack([pd.DataFrame(values.round(9)).rank().to_numpy() for values in series])
    known = np.isfinite(ranks)
    count, seen = known.sum(1, keepdims=True), known.cumsum(1)
    centred = np.nan_to_num(ranks - (count + 1) / 2)
    allowed = (np.minimum(seen, count - seen) >= MIN_TESTS)[:, :-1] & (np.diff(days) > 0)[:, None]
    bridge = np.abs(centred.cumsum(1))[:, :-1] * allowed
    scale = np.sqrt(np.maximum((centred**2).sum(1), 1e-12))
    return bridge.argmax(1) + 1, np.where(allowed.any(1), kolmogorov(bridge.max(1) / scale), np.nan)


def _levels(series: Array, scores: Array, side: Array) -> Array:
    """Each series' mean on one side of its step. The link's is made a correlation."""
    levels = mean_of_known(np.where(side, series, np.nan), 1)
    both = side[2] & np.isfinite(series[2])
    x, y = (np.where(both, values, np.nan) for values in (scores, scores[:, :1]))
    x, y = x - mean_of_known(x, 0), y - mean_of_known(y, 0)
    with np.errstate(invalid="ignore"):
        levels[2] = np.nansum(x * y, 0) / np.sqrt(np.nansum(x**2, 0) * np.nansum(y**2, 0))
    return levels
