"""Candidates' scores under the registered estimators."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import xarray as xr

from proxyrank.archive import Archive, Array, Estimates
from proxyrank.errors import InputError
from proxyrank.estimators import Kernel, Score, Undefined
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks
from proxyrank.estimators.sample import score_together
from proxyrank.ranking.registry import find_estimator

Scale = Literal["standardized", "raw"]


def score(
    archive: Archive, estimator: str | Sequence[str], scale: Scale = "standardized"
) -> xr.DataArray:
    """Score each candidate, higher being better.

    Args:
        archive: Past experiments.
        estimator: A name in `ESTIMATORS`, or several, which adds an `estimator` dimension.
        scale: `standardized` divides each metric by the root of its mean sampling variance, so
            that no ranking depends on units. `raw` leaves slopes in the metrics' own units.

    Returns:
        Scores by `candidate`. An undefined score is NaN, and its `reason` coordinate says why.
    """
    archive.check_rankable()
    names = [estimator] if isinstance(estimator, str) else list(estimator)
    scores = _score_all(archive.estimates, names, scale)
    dims = ("estimator", "candidate")
    coords = {"estimator": names, "candidate": archive.candidates, "reason": (dims, scores.reason)}
    labelled = xr.DataArray(scores.value, coords, dims, name="score", attrs={"scale": scale})
    if isinstance(estimator, str):
        return labelled.isel(estimator=0, drop=True).rename(estimator)
    return labelled


def score_estimates(
    estimates: Estimates, estimator: str | Sequence[str], scale: Scale = "standardized"
) -> Array:
    """`score` on arrays: (..., candidate), or (..., estimator, candidate) for several names.

    One call on a batch, or with several names, is faster than a call for each.
    """
    if isinstance(estimator, str):
        return _score_all(estimates, [estimator], scale).value[..., 0, :]
    return _score_all(estimates, estimator, scale).value


def _score_all(estimates: Estimates, names: Sequence[str], scale: Scale) -> Score:
    if scale not in ("standardized", "raw"):
        raise InputError(f"there is no scale {scale!r}. Choose 'standardized' or 'raw'.")
    functions = [find_estimator(name).function for name in names]
    batch, experiments = estimates.batch_shape, estimates.effect.shape[-2]
    candidates = estimates.candidate_count
    shape = (*batch, len(names), candidates)
    value, code = np.empty(shape), np.empty(shape, np.int8)

    if math.prod(batch) > 1 and math.prod(batch) * experiments * candidates > MEMORY_CELLS:
        cells = math.prod(batch[1:]) * experiments * candidates
        for rows in blocks(batch[0], cells, MEMORY_CELLS):
            part = rows if cells <= MEMORY_CELLS else rows.start
            value[part], code[part] = _score_all(estimates[part], names, scale)
        return Score(value, code)

    kernels = {i: each for i, each in enumerate(functions) if isinstance(each, Kernel)}
    scores = {}
    if kernels:  # writing out thousands of composites costs more than `bayes` does
        pairs = estimates.pairs(standardized=scale == "standardized")
        scores = dict(zip(kernels, score_together([*kernels.values()], pairs), strict=True))
    for i, function in enumerate(functions):
        if not isinstance(function, Kernel):
            found = np.asarray(function(estimates))
            scores[i] = Score.unless(found, {Undefined.TOO_FEW: np.isnan(found)})
        value[..., i, :], code[..., i, :] = scores[i]
    return Score(value, code)
