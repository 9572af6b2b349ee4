"""Names and labels: how they are tidied, which are missing, and which ones a typed name means."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from unicodedata import normalize

import pandas as pd

from proxyrank.errors import InputError, listing, without_escapes
from proxyrank.io.cells import TRUTH_VALUES

NO_EXPERIMENT = ("NULL", "\\N")  # as databases write it; NA and null may be real names
NO_ARM = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
SEVERAL_ARMS = ("$multiple", "__multiple__")  # platforms' label for units exposed to more than one

_UNSEEN = str.maketrans("\u00a0\u202f\t\n\r", "     ", "\u200b\ufeff")


def to_label(text: str) -> str:
    """A name without what cannot be seen: odd spaces, split accents and terminal escapes."""
    return without_escapes(normalize("NFC", text).translate(_UNSEEN)).strip()


def experiment_label(text: str) -> str:
    """An experiment's name; empty if it is missing."""
    return "" if (label := to_label(text)) in NO_EXPERIMENT else label


def arm_label(text: str, control: object) -> str:
    """An arm's name; empty if it is missing or stands for several. The control may have any."""
    label = to_label(text)
    is_missing = label.casefold() in NO_ARM + SEVERAL_ARMS and label != control
    return "" if is_missing else label


def label_rules(control: object) -> dict[str, Callable[[str], str]]:
    """How to tidy the labels of those roles for which `to_label` is not enough."""
    return {"experiment": experiment_label, "arm": partial(arm_label, control=control)}


def respellings(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that differ only in letter case, width or a final full stop."""
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        groups.setdefault(normalize("NFKC", label).casefold().removesuffix("."), []).append(label)
    return [alike for alike in groups.values() if len(alike) > 1]


def respelling_error(alike: Sequence[str], role: str, where: str) -> InputError:
    return InputError(
        f"{where}: the {role} names {listing(alike)} differ only in letter case or punctuation. "
        "Spell them alike if they are one, or rename one."
    )


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` means, or None if there is not exactly one."""
    known = list(known)
    if name in known:
        return name
    plain = _plain(str(name))
    close = [other for other in known if _plain(str(other)) == plain]
    return close[0] if len(close) == 1 else None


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


def find_names(names: Iterable[str], known: Sequence[str], kind: str, where: str) -> list[str]:
    """As `find_name`, for several. The word "all" alone means every one."""
    names = as_list(names)
    if names == ["all"] and "all" not in known:
        return list(known)
    return [find_name(name, known, kind, where) for name in names]


def under_known_names(names: Sequence[str], known: Iterable[str]) -> dict[str, str]:
    """Each name, under the known spelling that it means, or else under its own."""
    own = set(names)
    others = [name for name in known if name not in own]
    return {match_name(name, others) or name: name for name in names}


def as_list(names: Iterable[str]) -> list[str]:
    """Some names, where one may stand alone."""
    return [names] if isinstance(names, str) else list(names)


@lru_cache(2**15)
def _plain(name: str) -> str:
    """A name without the differences that people overlook: case, spaces and hyphens."""
    return re.sub(r"[\s_]+|(?<=\w)-", "", to_label(name).casefold())
