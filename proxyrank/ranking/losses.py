"""How far scores (..., candidate) are from the truth, which broadcasts against them.

A candidate whose truth is undefined takes no part. One whose score is undefined counts against
the estimator. Where a tie leaves a choice, a loss is its expectation over the choices.
"""

import numpy as np

from proxyrank.archive import Array, mean_of_known
from proxyrank.ranking.order import rank_range, ranks, top_share

DECILES = 10

# The names in `every_loss`, each with the dimensions that take the place of `candidate`.
LOSSES: dict[str, tuple[str, ...]] = {
    "pair_accuracy": (),
    "defined_pair_accuracy": (),
    "top_regret": (),
    "top_recovery": (),
    "displacement": ("decile",),
    "scored": (),
    "bias": (),
    "rmse": (),
}


def every_loss(scores: Array, truth: Array, top: int = 5) -> dict[str, Array]:
    """The losses below, and the share of candidates `scored`."""
    return {
        "pair_accuracy": pair_accuracy(scores, truth),
        "defined_pair_accuracy": defined_pair_accuracy(scores, truth),
        "top_regret": top_regret(scores, truth, top),
        "top_recovery": top_recovery(scores, truth, top),
        "displacement": rank_displacement(scores, truth),
        "scored": mean_of_known(~np.isnan(scores) + 0 * truth, -1),
        "bias": bias(scores, truth),
        "rmse": rmse(scores, truth),
    }


def pair_accuracy(scores: Array, truth: Array) -> Array:
    """The share of pairs in the true order. A tie or an undefined score makes a pair wrong."""
    return _ratio(_pairs_in_order(scores, truth), _pairs_among(~np.isnan(truth)))


def defined_pair_accuracy(scores: Array, truth: Array) -> Array:
    """Pair accuracy among the candidates that have a score."""
    return _ratio(_pairs_in_order(scores, truth), _pairs_among(~np.isnan(scores + truth)))


def top_regret(scores: Array, truth: Array, top: int = 5) -> Array:
    """The mean truth of the best `top` candidates, less that of the `top` that the scores pick."""
    best, picked = _shortlist(truth, truth, top), _shortlist(scores, truth, top)
    return _ratio(np.vecdot(best - picked, np.nan_to_num(truth)), best.sum(-1))


def top_recovery(scores: Array, truth: Array, top: int = 5) -> Array:
    """The share of the best `top` candidates that the scores pick."""
    best, picked = _shortlist(truth, truth, top), _shortlist(scores, truth, top)
    return _ratio(np.vecdot(best, picked), best.sum(-1))


def rank_displacement(scores: Array, truth: Array) -> Array:
    """Mean |rank - true rank| / candidates in each tenth of the true order: (..., decile).

    The best tenth comes first. With under ten candidates, some tenths are empty, and NaN.
    """
    true_rank, count = ranks(truth), np.count_nonzero(~np.isnan(truth), axis=-1, keepdims=True)
    best, worst = rank_range(_judged(scores, truth))
    # The places best..worst split into two runs, on either side of the true rank.
    split = np.clip(np.floor(true_rank), best - 1, worst)
    ahead = (split + 1 - best) * (true_rank - (best + split) / 2)
    behind = (worst - split) * ((split + 1 + worst) / 2 - true_rank)
    distance = (ahead + behind) / (worst + 1 - best) / count
    member = ((true_rank - 1) * DECILES // count)[..., None, :] == np.arange(DECILES)[:, None]
    return _ratio(np.vecdot(member, np.nan_to_num(distance)[..., None, :]), member.sum(-1))


def bias(scores: Array, truth: Array) -> Array:
    """The mean error of the scores that are defined, as estimates of the truth."""
    return mean_of_known(scores - truth, -1)


def rmse(scores: Array, truth: Array) -> Array:
    """The root mean squared error of the scores that are defined."""
    return np.sqrt(mean_of_known((scores - truth) ** 2, -1))


def _pairs_in_order(scores: Array, truth: Array) -> Array:
    scores, truth = np.broadcast_arrays(scores, truth)
    # One candidate at a time, so that memory does not grow with the number of pairs.
    right = np.zeros(scores.shape, np.int32)
    for i in range(scores.shape[-1]):
        right += (scores[..., i, None] > scores) & (truth[..., i, None] > truth)
    return right.sum(-1)


def _pairs_among(included: Array) -> Array:
    count = np.count_nonzero(included, axis=-1)
    return np.asarray(count * (count - 1) / 2)


def _judged(scores: Array, truth: Array) -> Array:
    """Scores that put the unscored last, and after them the candidates that take no part."""
    return np.where(np.isnan(truth), np.nan, np.where(np.isnan(scores), -np.inf, scores))


def _shortlist(scores: Array, truth: Array, top: int) -> Array:
    return top_share(_judged(scores, truth), top) * ~np.isnan(truth)


def _ratio(numerator: Array, denominator: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return numerator / denominator
