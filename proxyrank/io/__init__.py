"""Getting data in: tables of summaries and unit-level rows become an Archive."""

from proxyrank.io.borrowing import borrow_correlation
from proxyrank.io.summaries import read_archive
from proxyrank.io.tables import labels, numbers, place, read_table
from proxyrank.io.units import summarize

__all__ = [
    "borrow_correlation",
    "labels",
    "numbers",
    "place",
    "read_archive",
    "read_table",
    "summarize",
]
