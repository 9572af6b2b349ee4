"""Scores and ranks of an archive's candidates, under any registered estimator."""

from proxyrank.scoring.ranks import POSTERIOR, rank
from proxyrank.scoring.registry import BASELINE, CLASSICAL, ESTIMATORS, Estimator, find_estimator
from proxyrank.scoring.scores import Scale, score, score_estimates
from proxyrank.scoring.sweep import sweep

__all__ = [
    "BASELINE",
    "CLASSICAL",
    "ESTIMATORS",
    "POSTERIOR",
    "Estimator",
    "Scale",
    "find_estimator",
    "rank",
    "score",
    "score_estimates",
    "sweep",
]
