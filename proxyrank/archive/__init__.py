"""The data model: past experiments, their effects, and what is known of their sampling errors."""

from proxyrank.archive.archive import MIN_EXPERIMENTS, Archive
from proxyrank.archive.estimates import Array, Estimates, Level, Pairs, mean_of_known
from proxyrank.archive.ledger import Cause, Exclusion, Fault
from proxyrank.archive.settings import Definition, Difference, Settings

__all__ = [
    "MIN_EXPERIMENTS",
    "Archive",
    "Array",
    "Cause",
    "Definition",
    "Difference",
    "Estimates",
    "Exclusion",
    "Fault",
    "Level",
    "Pairs",
    "Settings",
    "mean_of_known",
]
