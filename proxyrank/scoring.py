"""The names that 0.1.0 documented here. Their home is `proxyrank.ranking`."""

from proxyrank.ranking import ESTIMATORS, score_estimates

__all__ = ["ESTIMATORS", "score_estimates"]
