"""Progress bars for long work."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(
    items: Iterable[Any] | None = None, *, label: str, show: bool = True, **options: Any
) -> tqdm:
    """A bar on standard error. It stays out of logs, and of work that ends within a second."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a terminal or a notebook
    return tqdm(items, desc=label, disable=not (show and watched), delay=1, leave=False, **options)
