"""Progress bars for long work."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def announce(message: str) -> None:
    """Say what a long wait is for, where it cannot be measured."""
    if is_watched():
        tqdm.write(message, file=sys.stderr)


def progress_bar(
    items: Iterable[Any] | None = None, *, label: str, show: bool = True, **options: Any
) -> tqdm:
    """A bar on standard error. It stays out of logs, and of work that ends within a second."""
    return tqdm(
        items, desc=label, disable=not (show and is_watched()), delay=1, leave=False, **options
    )
