"""The chosen weights beside those of Bibaut et al."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array
from proxyrank.archive.composites import TOLERANCE
from proxyrank.archive.sampling_errors import outer
from proxyrank.decisions import weights as weighting
from proxyrank.decisions.matching import signs
from proxyrank.decisions.pool import Fitting, candidate_pool
from proxyrank.decisions.readings import Readings
from proxyrank.diagnostics.needs import CannotRun


def compare_weights(
    archive: Archive,
    *,
    candidates: Sequence[str] | None = None,
    size: float = 1.0,
    seed: int = 0,
    posterior: xr.DataTree | None = None,
    quick: bool = False,
) -> xr.Dataset:
    """The weights of `choose` beside the total-covariance and LIMLK weights of Bibaut et al.

    Those two estimate the slopes of true effects, from the experiments that measure every metric.
    The arguments are as for `choose`.

    Returns:
        The `weight` of each `metric` as measured, by `weighting`. For each of those: its `quality`
        under the posterior in a test of this size, with a 90% interval, `lower` and `upper`; and a
        `remark`, which is the reason if the weights are undefined.
        Unless `can_rank`, none is established.
    """
    if archive.level != "full":
        raise CannotRun(
            "weighing several candidates takes the sampling covariances between them. Build the "
            "archive from unit-level rows with `summarize`."
        )
    pool = candidate_pool(archive, candidates, size, False, Fitting(seed, posterior, quick=quick))
    sigma = pool.sigma.mean(0)
    found = {
        "posterior": (weighting.best_weights(sigma, pool.omega), ""),
        "nonnegative": (weighting.best_weights(sigma, pool.omega, nonnegative=True), ""),
        **_moment_weights(pool.readings),
    }
    weight = np.array([weight for weight, _ in found.values()])
    quality = np.array([pool.quality(row if row.any() else np.nan * row) for row in weight])
    columns = {
        "weight": (("weighting", "metric"), weight * signs(archive.settings, pool.metrics)),
        **{
            name: ("weighting", quality[:, i])
            for i, name in enumerate(("quality", "lower", "upper"))
        },
        "remark": ("weighting", [remark for _, remark in found.values()]),
    }
    coords = {"weighting": list(found), "metric": pool.metrics}
    can_rank = {"can_rank": pool.draws.verdict["can_rank"]}  # 0.1.0 had it as an attribute
    return xr.Dataset(columns, coords, can_rank).assign(can_rank)


def _moment_weights(readings: Readings) -> dict[str, tuple[Array, str]]:
    """Each of Bibaut et al.'s weights, with a remark."""
    whole = readings.take(np.flatnonzero(np.isfinite(readings.correlation).all((1, 2))))
    count, size = whole.effect.shape

    def undefined(reason: str) -> dict[str, tuple[Array, str]]:
        return dict.fromkeys(("total_covariance", "limlk"), (np.full(size - 1, np.nan), reason))

    if count <= size:
        return undefined(f"too few experiments ({count}) measure all {size} metrics")
    unit = np.sqrt(np.mean(whole.sd**2, 0))
    observed = np.cov((whole.effect / unit).T)
    omega = np.mean(whole.correlation * outer(whole.sd / unit), 0)
    if np.linalg.eigvalsh(omega)[0] < TOLERANCE**2:
        return undefined("the mean sampling covariance is singular")
    indefinite = np.linalg.eigvalsh((observed - omega)[1:, 1:])[0] <= 0
    remark = "unstable: a corrected variance is negative" if indefinite else ""
    back = unit[0] / unit[1:]
    return {
        "total_covariance": (weighting.total_covariance_weights(observed, omega) * back, remark),
        "limlk": (weighting.limlk_weights(observed, omega) * back, ""),
    }
