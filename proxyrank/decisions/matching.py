"""New experiments, read as a proxy's archive was: the same names, directions and definitions."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array, Settings
from proxyrank.decisions.readings import Readings
from proxyrank.errors import InputError, listing
from proxyrank.io.naming import match_name

Recipes = Mapping[str, Mapping[str, float]]

# A direction can be corrected, and a covariate changes an effect's noise but not its meaning.
HARMLESS = ("lower_is_better", "covariate")


def signs(settings: Settings, names: Iterable[str]) -> Array:
    """-1 for a metric that an archive stores with its sign changed, and 1 for the others."""
    return np.where(np.isin(list(names), settings.lower_is_better or ()), -1.0, 1.0)


def spellings(names: Iterable[str], new: Archive) -> dict[str, str]:
    """The new archive's name for each of these that it has."""
    names = list(names)
    found = {name: match_name(name, [*new.metrics, *new.composites]) for name in names}
    return {
        n: theirs for n, theirs in found.items() if theirs and (theirs == n or theirs not in names)
    }


def read_like(
    settings: Settings, names: Sequence[str | None], recipes: Recipes, new: Archive
) -> Readings:
    """These metrics of `new`, turned as `settings` turns them. A name of None is left unread.

    A composite is rebuilt from its recipe, which applies to its parts as measured.
    """
    wanted = [name for name in names if name is not None]
    parts = [part for name in wanted for part in recipes.get(name, ())]
    theirs = spellings([*wanted, *parts], new)
    _refuse_differences(settings, {n: t for n, t in theirs.items() if n not in recipes}, new)
    rebuilt = {}
    for name, recipe in recipes.items():
        if name in wanted and set(recipe) <= set(theirs):
            columns, theirs[name] = [theirs[part] for part in recipe], f"{name} (rebuilt)"
            weights = signs(new.settings, columns) * list(recipe.values())
            rebuilt[theirs[name]] = pd.Series(weights, columns)
    if rebuilt:
        new = new.with_composites(pd.DataFrame(rebuilt).T)
    found = [theirs.get(name, "") if name else "" for name in names]
    turn = signs(settings, (name or "" for name in names)) * signs(new.settings, found)
    return Readings.of(new, found).signed(turn)


def _day(settings: Settings) -> float | None:
    """The time since a test began at which it was read, if that was given as a number."""
    text = str(settings.snapshot)
    return float(text) if re.fullmatch(r"\d{1,7}(\.\d*)?", text) else None  # 20260331 is a date


def _refuse_differences(settings: Settings, theirs: dict[str, str], new: Archive) -> None:
    lower = [name for name in settings.lower_is_better or () if name in theirs]
    if lower and new.settings.lower_is_better is None:
        raise InputError(
            f"lower is better for {listing(lower)}, and the new arrays do not say whether their "
            "signs were changed. Pass `settings={'lower_is_better': [...]}` to `from_arrays`, "
            "naming those that were: none, for effects as measured."
        )
    ours, given = _day(settings), _day(new.settings)
    if ours is not None and given is not None and ours != given:
        raise InputError(
            f"the proxy was chosen from readings at {ours:g}, and the new ones are at {given:g}. "
            f"Read them with `--snapshot {ours:g}`, or choose a proxy for that time."
        )
    found = settings.differences(new.settings, theirs)
    if clauses := [str(each) for each in found if each.setting not in HARMLESS]:
        raise InputError(
            f"the new experiments were not measured as the proxy's were: {'; '.join(clauses[:3])}. "
            "Make them again with `summarize --like PROXY`, or choose a proxy for these metrics."
        )
