"""The error that bad input raises."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote some names for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
