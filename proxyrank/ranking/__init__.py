"""Ranks from scores or draws, and the losses that judge them. `order` and `losses` take arrays."""

from proxyrank.ranking.labelled import rank_scores, ranking_losses
from proxyrank.ranking.order import rank_range, ranks, spearman, top_share
from proxyrank.ranking.posterior import pairwise_probabilities, rank_draws, rank_probabilities

__all__ = [
    "pairwise_probabilities",
    "rank_draws",
    "rank_probabilities",
    "rank_range",
    "rank_scores",
    "ranking_losses",
    "ranks",
    "spearman",
    "top_share",
]
