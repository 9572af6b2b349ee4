"""Unit-level rows become an Archive.

An engine (`local` or `spark`) streams `rows` through mergeable tasks, chief among them the
`reducer`. Its `moments`, or those of a warehouse (`moments_table`), go to `assembly`.
"""

from proxyrank.io.units.summarize import summarize

__all__ = ["summarize"]
