"""Ranks and losses of labelled scores, with any dimensions beside `candidate`."""

import numpy as np
import xarray as xr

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

    values = xr.apply_ufunc(
        lambda s, t: tuple(losses.every_loss(s, t, top).values()),
        scores,
        truth,
        input_core_dims=[["candidate"], ["candidate"]],
        output_core_dims=list(losses.LOSSES.values()),
    )
    variables = dict(zip(losses.LOSSES, values, strict=True))
    found = xr.Dataset(variables, {"decile": np.arange(1, losses.DECILES + 1)})
    return found.drop_attrs().assign_attrs(top=top)
