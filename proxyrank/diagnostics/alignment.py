"""Two checks on the instrument: other definitions of truth, and whether Ω is reproducible."""

from dataclasses import replace

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array, mean_of_known
from proxyrank.diagnostics import resampling
from proxyrank.diagnostics.cross_half import SCALES, agreement
from proxyrank.diagnostics.halves import real_halves
from proxyrank.diagnostics.needs import MIN_CANDIDATES, need_candidates, need_measured_covariances
from proxyrank.errors import need_count, need_seed
from proxyrank.ranking import score_estimates, spearman


def truths(archive: Archive) -> xr.Dataset:
    """The rank correlation of `obs_corr` with the paper's five definitions of true alignment.

    All but cross-half agreement are `circular`: they assume an answer to the question, so they
    do not answer it.

    Returns:
        By `truth`: `spearman` over the `candidates` that it scores, and `common_spearman` over the
        `common_candidates` that every defined truth scores. By `truth` and `candidate`: `score`.
    """
    need_measured_covariances(archive)
    need_candidates(archive)
    plain = archive.estimates.expanded
    names = ["obs_corr", "re_rho", "tc_rho", "ols_r"]
    error, re_rho, tc_rho, ols_r = score_estimates(plain, names)
    star = np.arange(plain.effect.shape[-1]) == 0
    uncorrelated = replace(plain, north_star_covariance=plain.north_star_covariance * star)
    halved = np.full_like(error, np.nan)
    if archive.folds is not None:
        halved = agreement(real_halves(archive), np.ones(len(plain.effect)))[0]
    definitions = {
        "cross-half agreement": halved,
        "re_rho with covariance set to zero": score_estimates(uncorrelated, "re_rho"),
        "re_rho": re_rho,
        "tc_rho": tc_rho,
        "ols_r": ols_r,
    }
    scores = np.array(list(definitions.values()))
    scored = ~np.isnan(scores + error)
    defined = scored.sum(-1) >= MIN_CANDIDATES
    common = scored[defined].all(0) & defined.any()
    on_common = spearman(scores, np.where(common, error, np.nan))
    return xr.Dataset(
        {
            "spearman": ("truth", np.where(defined, spearman(scores, error), np.nan)),
            "candidates": ("truth", scored.sum(-1)),
            "common_spearman": (
                "truth",
                np.where(defined & (common.sum() >= MIN_CANDIDATES), on_common, np.nan),
            ),
            "common_candidates": common.sum(),
            "circular": ("truth", np.arange(len(scores)) > 0),
            "score": (("truth", "candidate"), scores),
        },
        {"truth": list(definitions), "candidate": archive.candidates},
    )


def reproducibility(archive: Archive, *, splits: int = 200, seed: int = 0) -> xr.Dataset:
    """How alike `obs_corr` and `obs_cov` come out on two random halves of the experiments.

    Returns:
        By `scale` and `measure` (`pearson` or `spearman`, across candidates): the `median` over
        splits, and the 5th percentile, `lower`.
    """
    need_measured_covariances(archive)
    need_candidates(archive)
    need_count("splits", splits, 1)
    parents, pairs = archive.parents, archive.estimates.pairs()
    rng = np.random.default_rng(need_seed(seed))
    half = resampling.subsamples(parents, (parents.max() + 1) // 2, splits, rng)
    first, second = (resampling.error_moments(pairs, side) for side in (half, ~half))
    draws = np.stack([_pearson(first, second), spearman(first, second)]).T
    lower, median = resampling.quantiles(draws, (0.05, 0.5))
    dims = ("scale", "measure")
    return xr.Dataset(
        {"median": (dims, median), "lower": (dims, lower)},
        {"scale": SCALES, "measure": ["pearson", "spearman"]},
    )


def _pearson(first: Array, second: Array) -> Array:
    a, b = (v - mean_of_known(v, -1)[..., None] for v in (first + 0 * second, second + 0 * first))
    with np.errstate(invalid="ignore"):
        return np.nansum(a * b, -1) / np.sqrt(np.nansum(a * a, -1) * np.nansum(b * b, -1))
