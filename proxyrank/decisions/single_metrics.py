"""A proxy beside each candidate alone, on the same scales."""

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array
from proxyrank.decisions.matching import signs, spellings
from proxyrank.decisions.pool import Fitting
from proxyrank.decisions.proxy import Proxy
from proxyrank.decisions.readings import Readings
from proxyrank.errors import InputError, listing
from proxyrank.estimators import CRITICAL_Z
from proxyrank.models import TrueEffects, correlations, settings_of


def beside_single_metrics(proxy: Proxy, archive: Archive, posterior: xr.DataTree) -> xr.Dataset:
    """The proxy and each candidate, in the experiments where the proxy is not known to fail.

    Returns:
        By `candidate`, the `quality` in a test of the proxy's size: the correlation of a reading
        with the true north-star effect. Of the proxy, `proxy_quality`, its true-effect correlation
        `proxy_rho`, and `proxy_sensitivity`, the share of experiments in which it is significant.
        Along `end`, each correlation has its posterior mean and 90% interval.
    """
    weights = weights_in(proxy, archive)
    fitting = Fitting(settings_of(posterior)["sampler"]["seed"], posterior)
    if (failing := proxy.fails_in(archive)).any():
        archive, fitting = archive.take(~failing), fitting.for_a_part()
    draws, used = fitting.draws(archive), np.flatnonzero(weights)
    if np.isnan(draws.weights[used]).any():  # a wide archive's draws cover only its best
        covered = np.flatnonzero(np.isfinite(draws.weights[:, 0]))
        draws = fitting.short_run(archive, np.union1d(used, covered).tolist())
    own = (weights[used] @ draws.weights[used])[None]
    variance = archive.variance.sel(metric=archive.candidates).to_pandas().median().to_numpy()
    figures = {
        "quality": (("end", "candidate"), _quality(draws, draws.weights, variance / proxy.size)),
        "proxy_quality": ("end", _quality(draws, own, proxy.composite_error**2)[:, 0]),
        "proxy_rho": ("end", _summary(correlations(draws.covariance, own))[:, 0]),
        "proxy_sensitivity": _sensitivity(proxy.composite(proxy.read(archive, north_star=False))),
    }
    return xr.Dataset(figures, {"end": ["mean", "lower", "upper"], "candidate": archive.candidates})


def weights_in(proxy: Proxy, archive: Archive) -> Array:
    """The proxy's weight on each of an archive's candidates, as that archive stores them."""
    formula = proxy.formula
    names = spellings([proxy.north_star, *formula.index], archive)
    if names.pop(proxy.north_star, None) != archive.north_star:
        raise InputError(
            f"the proxy is of {proxy.north_star!r}, and the archive's north star is "
            f"{archive.north_star!r}. Give a proxy and an archive of the same one."
        )
    if absent := [name for name in formula.index if name not in names]:
        raise InputError(
            f"the archive lacks the proxy's {listing(absent)}. Make it with `summarize --like`."
        )
    proxy.read(archive, north_star=True)  # which refuses metrics that were made differently
    turn = proxy.sign * signs(archive.settings, [archive.north_star])
    weights = formula.rename(names).reindex(archive.candidates, fill_value=0).to_numpy()
    return turn * weights * signs(archive.settings, archive.candidates)


def _quality(draws: TrueEffects, weights: Array, error_variance: Array | float) -> Array:
    """ρ √(σ² / (σ² + v)), for each row of weights on the base metrics."""
    true = np.array([np.vecdot(weights @ sigma[1:, 1:], weights) for sigma in draws.covariance])
    rho = correlations(draws.covariance, weights)
    return _summary(rho * np.sqrt(true / (true + error_variance)))


def _summary(draws: Array) -> Array:
    return np.vstack([draws.mean(0), np.quantile(draws, [0.05, 0.95], axis=0)])


def _sensitivity(composite: Readings) -> float:
    z = (composite.effect / composite.sd)[composite.seen[:, 1], 1]
    return float(np.mean(np.abs(z) > CRITICAL_Z)) if len(z) else np.nan
