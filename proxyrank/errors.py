"""The error that bad input raises, and the checks that every layer makes."""

import re
from collections.abc import Iterable

# A terminal's colour, cursor and title sequences; then any other control or reordering character.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_ESCAPES = re.compile(rf"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|{_CONTROL}")


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""

    def __str__(self) -> str:
        return re.sub(_CONTROL, lambda found: repr(found[0])[1:-1], super().__str__())


def without_escapes(text: str) -> str:
    """Text that cannot act on a terminal."""
    return _ESCAPES.sub("", text)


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
