"""Ranks and losses of labelled scores, with any dimensions beside `candidate`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from proxyrank.archive import Array, mean_of_known
from proxyrank.errors import InputError, listing
from proxyrank.ranking import losses, order


def rank_scores(scores: xr.DataArray) -> xr.DataArray:
    """1 for the highest score. Ties share their mean rank, and an undefined score has none."""
    core = [["candidate"]]
    ranked = xr.apply_ufunc(order.ranks, scores, input_core_dims=core, output_core_dims=core)
    return ranked.transpose(*scores.dims).rename("rank")


def ranking_losses(scores: xr.DataArray, truth: xr.DataArray, top: int = 5) -> xr.Dataset:
    """Every loss of the scores against the truth, matched by candidate name.

    Returns:
        `pair_accuracy`, `defined_pair_accuracy`, `top_regret`, `top_recovery`, `displacement` by
        `decile`, the share of candidates `scored`, and `bias` and `rmse`, which mean something
        only for scores on the scale of the truth.
    """
    if top < 1:
        raise InputError(f"`top` is {top}. A shortlist holds at least one candidate.")
    if odd := set(scores["candidate"].values) ^ set(truth["candidate"].values):
        raise InputError(
            f"{listing(sorted(odd))} must have both a score and a truth. Select the same "
            "candidates from each."
        )
    truth = truth.sel(candidate=scores["candidate"].values)

    def apply(loss: Callable[[Array, Array], Array], *dims: str) -> xr.DataArray:
        core = [["candidate"], ["candidate"]]
        return xr.apply_ufunc(loss, scores, truth, input_core_dims=core, output_core_dims=[dims])

    variables = {
        "pair_accuracy": apply(losses.pair_accuracy),
        "defined_pair_accuracy": apply(losses.defined_pair_accuracy),
        "top_regret": apply(partial(losses.top_regret, top=top)),
        "top_recovery": apply(partial(losses.top_recovery, top=top)),
        "displacement": apply(losses.rank_displacement, "decile"),
        "scored": apply(lambda s, t: mean_of_known(~np.isnan(s) + 0 * t, -1)),
        "bias": apply(losses.bias),
        "rmse": apply(losses.rmse),
    }
    found = xr.Dataset(variables, {"decile": np.arange(1, losses.DECILES + 1)})
    return found.drop_attrs().assign_attrs(top=top)
