"""Progress bars for long work."""

from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def progress_bar(
    items: Iterable[Any] | None = None, *, label: str, show: bool = True, **options: Any
) -> tqdm:
    """A bar on standard error. It stays out of logs, and of work that ends within a second."""
    return tqdm(items, desc=label, disable=None if show else True, delay=1, leave=False, **options)
