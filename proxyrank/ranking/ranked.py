"""`rank`: the candidates in order, how sure that order is, and whether there is one at all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from proxyrank import models
from proxyrank.archive import Archive
from proxyrank.errors import InputError
from proxyrank.estimators import Undefined
from proxyrank.ranking.by_group import partition, rank_by
from proxyrank.ranking.labelled import rank_scores
from proxyrank.ranking.posterior import ENDS, rank_draws
from proxyrank.ranking.scores import score

POSTERIOR = "posterior"


def rank(
    source: Archive | xr.DataTree,
    estimator: str = POSTERIOR,
    *,
    by: str | None = None,
    top: int = 5,
    **fitting: Any,
) -> xr.Dataset:
    """Rank the candidates by their true-effect correlation with the north star.

    Args:
        source: An archive, or a posterior from `fit`.
        estimator: `posterior`, or a name in `ESTIMATORS`, which gives no measure of uncertainty.
        by: An attribute of the experiments, such as `domain`; or `period`, for four runs of
            dates. Each group is ranked, with partial pooling.
        top: The length of the shortlist that `p_top` refers to.
        fitting: Arguments of `fit`, such as `model` and `seed`.

    Returns:
        By candidate: `score`, `rank`, the `reason` for an undefined score, and from a posterior
        all that `ranking.rank_draws` gives. If `can_rank` is false, every `rank` is NaN and the
        attribute `verdict` says why. A model that learns the slope of ρ on the sampling-error
        correlation adds `error_slope`, from `error_slope_lower` to `error_slope_upper`.

        With `by`, there is also a dimension of that name, which `can_rank` and `verdict` have too.
        `p_differs` is the probability that a ρ lies over 0.1 from that of most other groups, and
        `differs` is true from 0.95. `others` is the median score of the other groups, and
        `experiments` counts those behind each score.
    """
    if by is not None:
        if isinstance(source, xr.DataTree) or estimator != POSTERIOR:
            raise InputError(
                "ranking by group fits a model of its own. Pass the archive, and no estimator."
            )
        return rank_by(source, partition(source, by), top, **fitting)
    fitted = isinstance(source, xr.DataTree)
    if fitting and (fitted or estimator != POSTERIOR):
        raise InputError(f"`{min(fitting)}` is an argument of `fit`, which is not run. Remove it.")
    if isinstance(source, xr.DataTree):
        if estimator != POSTERIOR:
            raise InputError(f"{estimator!r} scores an archive. Pass one, not a posterior.")
        return _from_posterior(source, top)
    if estimator == POSTERIOR:
        return _from_posterior(models.fit(source, **fitting), top)
    return rank_scored(source, score(source, estimator), estimator)


def rank_scored(archive: Archive, scores: xr.DataArray, estimator: str) -> xr.Dataset:
    """`rank`, from one estimator's scores that are already at hand."""
    found = scores.to_dataset(name="score").reset_coords("reason")
    found.attrs = {"estimator": estimator, "north_star": archive.north_star}
    found.attrs["lower_is_better"] = list(archive.settings.get("lower_is_better") or [])
    return _with_ranks(found, models.verdict(archive.estimates))


def _from_posterior(tree: xr.DataTree, top: int) -> xr.Dataset:
    posterior, settings = tree["posterior"].to_dataset(), models.settings_of(tree)
    found = rank_draws(posterior["rho"], top)
    found["reason"] = xr.where(found["score"].isnull(), Undefined.TOO_FEW.value, "")
    if "error_slope" in posterior:
        slope = posterior["error_slope"].values
        lower, upper = np.quantile(slope, ENDS)
        found = found.assign(
            error_slope=slope.mean(), error_slope_lower=lower, error_slope_upper=upper
        )
    found.attrs |= {name: settings[name] for name in ("model", "north_star", "notes")}
    found.attrs["lower_is_better"] = settings.get("lower_is_better", [])
    found.attrs |= {"estimator": POSTERIOR, "problems": settings["convergence"]["problems"]}
    return _with_ranks(found, settings["verdict"])


def _with_ranks(found: xr.Dataset, verdict: Mapping[str, Any]) -> xr.Dataset:
    ranks = rank_scores(found["score"]).where(verdict["can_rank"])
    found = found.assign(rank=ranks, can_rank=verdict["can_rank"])
    return found.assign_attrs(verdict=verdict["reason"])
