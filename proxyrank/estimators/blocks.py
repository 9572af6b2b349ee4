"""Large batches are worked through in blocks."""

from collections.abc import Iterator

# Cells in a block whose working arrays take some tens of megabytes,
MEMORY_CELLS = 2**18
# and in one whose working arrays stay in the processor's cache.
CACHE_CELLS = 2**13


def blocks(rows: int, cells_per_row: int, cells: int) -> Iterator[slice]:
    """Slices that cover the rows, each with about `cells` cells and at least one row."""
    step = max(1, cells // max(1, cells_per_row))
    return (slice(start, start + step) for start in range(0, rows, step))
