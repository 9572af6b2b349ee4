"""Match the names that people type with those in their tables."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from proxyrank.errors import InputError, listing
from proxyrank.io.cells import TRUTH_VALUES, to_label


def _plain(name: object) -> str:
    """A name without the differences that people overlook: case, spaces and hyphens."""
    return re.sub(r"[\s_]+|(?<=\w)-", "", to_label(str(name)).casefold())


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` means, or None if there is not exactly one."""
    close = [other for other in known if _plain(other) == _plain(name)]
    return name if name in close else close[0] if len(close) == 1 else None


def match_label(label: object, known: Sequence[str]) -> str | None:
    """As `match_name`, for an arm given as any value: 0 also means '0.0' and 'false'."""
    if found := match_name(str(label), known):
        return found
    numbers = pd.to_numeric(
        [TRUTH_VALUES.get(n.lower(), n) for n in (str(label), *known)], "coerce"
    )
    equal = [name for name, number in zip(known, numbers[1:], strict=True) if number == numbers[0]]
    return equal[0] if len(equal) == 1 else None


def find_name(name: str, known: Sequence[str], kind: str, where: str) -> str:
    """As `match_name`, but a name that is not there is an error."""
    if (found := match_name(name, known)) is None:
        raise InputError(f"{where} has no {kind} {name!r}. Choose one of {listing(known, 50)}.")
    return found
