"""The error that bad input raises, and the checks that every layer makes."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote some names for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def need_count(name: str, count: int, least: int) -> None:
    if count < least:
        raise InputError(f"{count} {name} are too few. Ask for at least {least}.")


def need_seed(seed: int) -> int:
    if seed < 0:
        raise InputError(f"the seed {seed} is negative. Use zero or more.")
    return seed
