"""The data model: past experiments, their effects, and what is known of their sampling errors."""

from proxyrank.archive.archive import MIN_EXPERIMENTS, Archive
from proxyrank.archive.estimates import Array, Estimates, Level, Pairs, mean_of_known
from proxyrank.archive.ledger import Exclusion

__all__ = [
    "MIN_EXPERIMENTS",
    "Archive",
    "Array",
    "Estimates",
    "Exclusion",
    "Level",
    "Pairs",
    "mean_of_known",
]
