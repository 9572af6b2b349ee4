"""How few experiments carry the ranking: effective size, leverage, influence, standard errors."""

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array, mean_of_known
from proxyrank.diagnostics import resampling
from proxyrank.diagnostics.needs import CannotRun, need_candidates
from proxyrank.estimators import descriptive
from proxyrank.progress import progress_bar
from proxyrank.ranking import spearman, top_share
from proxyrank.scoring import CLASSICAL, score_estimates

# Unless all are asked for: how many deletions to try, and how many of them with the slow fits.
DELETIONS, ITERATIVE_DELETIONS = 300, 32
ITERATIVE = ("deming_slope", "deming_cov_slope", "re_rho")
MIN_PARENTS = 5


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
            "leverage": (("candidate", "experiment"), _leverage(x)),
        },
        {"candidate": archive.candidates, "experiment": archive.experiments},
    )


def influence(archive: Archive, *, complete: bool = False) -> xr.Dataset:
    """Rank again without each experiment, and without the two of highest leverage together.

    An experiment leaves with all its arms. Unless `complete`, only the 300 of highest leverage
    are tried, and only the first 32 of those with the Deming and REML fits.

    Returns:
        By `left_out` and `estimator`: whether it was `tried`; the new ranking's `spearman`
        correlation with the whole archive's; whether it has the `same_best` candidate; and its
        `alignment`, the rank correlation with `obs_corr`. By `left_out`: the north star's
        `reliability` and the median `effective_size`.
    """
    need_candidates(archive)
    labels, kept = _deletions(archive)
    if not complete:
        labels, kept = labels[: DELETIONS + 1], kept[: DELETIONS + 1]
    names = np.array(CLASSICAL)
    early = np.arange(len(kept)) <= ITERATIVE_DELETIONS
    tried = complete | early[:, None] | ~np.isin(names, ITERATIVE)
    plain = archive.estimates.expanded
    whole, x = score_estimates(plain, CLASSICAL), plain.pairs().x
    scores, remaining = np.full((len(kept), *whole.shape), np.nan), np.empty((2, len(kept)))
    for i, rows in enumerate(progress_bar(kept, label="leaving one out")):
        rest = plain.take(np.flatnonzero(rows))
        scores[i, tried[i]] = score_estimates(rest, names[tried[i]].tolist())
        remaining[0, i] = descriptive.reliability(rest.effect[:, 0], rest.variance[:, 0])
        remaining[1, i] = resampling.quantiles(descriptive.effective_size(x[:, rows]), (0.5,))[0]
    best = [(top_share(s, 1) > 0) & ~np.isnan(s) for s in (scores, whole)]
    dims = ("left_out", "estimator")
    return xr.Dataset(
        {
            "tried": (dims, tried),
            "spearman": (dims, spearman(scores, whole)),
            "same_best": (dims, (best[0] & best[1]).any(-1)),
            "alignment": (dims, spearman(scores, scores[:, names == "obs_corr"])),
            "reliability": ("left_out", remaining[0]),
            "effective_size": ("left_out", remaining[1]),
        },
        {"left_out": labels, "estimator": names, "pair": ("left_out", np.arange(len(kept)) == 0)},
    )


def standard_errors(archive: Archive, *, resamples: int = 1000, seed: int = 0) -> xr.Dataset:
    """The textbook standard error of each `ols_slope`, against a bootstrap over experiments.

    Returns:
        By `candidate`: `closed_form`, √((s_yy / s_xx - b²) / (K - 2)); `bootstrap`; and their
        `ratio`. Above 1, the textbook formula overstates the precision.
    """
    x, y, *_ = archive.estimates.pairs()
    draws = resampling.bootstrap(archive.parents, resamples, np.random.default_rng(seed))
    weights = np.vstack([np.ones(x.shape[-1]), draws])
    xx, xy, yy = (resampling.covariance(a, b, weights) for a, b in ((x, x), (x, y), (y, y)))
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


def _leverage(effect: Array) -> Array:
    squares = (effect - mean_of_known(effect, -1)[..., None]) ** 2
    with np.errstate(invalid="ignore"):
        return np.asarray(squares / np.nansum(squares, -1, keepdims=True))


def _deletions(archive: Archive) -> tuple[list[str], Array]:
    """Labels, and masks of what is kept: the leading pair, then single parents by leverage."""
    parents = archive.parents
    if (count := parents.max() + 1) < MIN_PARENTS:
        raise CannotRun(f"it takes {MIN_PARENTS} experiments, and the archive has {count}.")
    x, y, vx, vy, _ = archive.estimates.pairs()
    # The weighted fits feel an experiment through its z-scores, and the others through its effects.
    shares = np.stack([_leverage(v) for v in (x, y, x / np.sqrt(vx), y / np.sqrt(vy))])
    shares = np.array([np.bincount(parents, s) for s in np.nan_to_num(shares).mean(1)])
    pair, order = np.argsort(-shares[0])[:2], np.argsort(-shares.max(0))
    names = archive.data["parent"].values[np.unique(parents, return_index=True)[1]].astype(str)
    kept = np.vstack([~np.isin(parents, pair), parents != order[:, None]])
    return [" and ".join(names[pair]), *names[order].tolist()], kept
