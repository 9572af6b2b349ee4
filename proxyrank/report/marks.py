"""The mark that tables and plots put on a metric where lower is better."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MARK = " (lower is better)"

_NAMES: ContextVar[tuple[str, ...]] = ContextVar("lower_is_better", default=())


@contextmanager
def marking(names: Iterable[str]) -> Iterator[None]:
    """Mark these metrics in every table and plot that is made inside the block."""
    token = _NAMES.set(tuple(dict.fromkeys([*_NAMES.get(), *names])))
    try:
        yield
    finally:
        _NAMES.reset(token)


def marked_names() -> list[str]:
    return list(_NAMES.get())


def mark(name: object) -> str:
    """What follows this name: the mark, or nothing."""
    return MARK if isinstance(name, str) and name in _NAMES.get() else ""
