"""Scores and ranks of an archive's candidates, under any registered estimator."""

from proxyrank.scoring.registry import BASELINE, CLASSICAL, ESTIMATORS, Estimator, find_estimator
from proxyrank.scoring.scores import Scale, score, score_estimates

__all__ = [
    "BASELINE",
    "CLASSICAL",
    "ESTIMATORS",
    "Estimator",
    "Scale",
    "find_estimator",
    "score",
    "score_estimates",
]
