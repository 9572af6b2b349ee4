"""How a ranking depends on the sampling-error correlation that an archive does not know."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from proxyrank.archive import Archive
from proxyrank.errors import InputError
from proxyrank.io import borrow_correlation
from proxyrank.ranking.labelled import rank_scores
from proxyrank.ranking.registry import find_estimator
from proxyrank.ranking.scores import score

CORRELATIONS = (-0.9, -0.6, -0.3, 0.0, 0.3, 0.6, 0.9)


def sweep(
    archive: Archive, estimator: str = "re_rho", correlations: Sequence[float] = CORRELATIONS
) -> xr.Dataset:
    """Score an archive that knows only variances under each assumed sampling-error correlation.

    Returns:
        `score` and `rank` by `correlation` and `candidate`, when all candidates have that
        correlation with the north star. `best_rank` and `worst_rank` bound a candidate's place
        when each may have a different one of them, as real metrics do; a score that is undefined
        could lie anywhere. None of this counts the sampling noise in the scores.
    """
    if not find_estimator(estimator).needs_covariance:
        raise InputError(
            "a sweep needs a classical estimator that uses the sampling-error covariance, and "
            f"{estimator!r} is not one. Choose another, such as 're_rho' or 'tc_slope'."
        )
    if not (grid := sorted({float(value) for value in correlations})):
        raise InputError("there are no correlations to sweep. Give some within ±1.")
    each = [score(borrow_correlation(archive, value), estimator) for value in grid]
    scores = xr.concat(each, "correlation", coords="all").assign_coords(correlation=grid)
    lowest = scores.fillna(-np.inf).min("correlation").values
    highest = scores.fillna(np.inf).max("correlation").values
    surely_beats = lowest[:, None] > highest
    return xr.Dataset(
        {
            "score": scores,
            "rank": rank_scores(scores),
            "best_rank": ("candidate", 1 + surely_beats.sum(axis=0)),
            "worst_rank": ("candidate", len(lowest) - surely_beats.sum(axis=1)),
        },
        attrs={"estimator": estimator},
    )
