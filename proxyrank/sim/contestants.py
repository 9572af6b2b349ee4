"""What a study can compare: registered estimators, posteriors, and the user's functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank import models
from proxyrank.archive import Archive, Array
from proxyrank.errors import InputError, listing
from proxyrank.ranking import ESTIMATORS

# A name in `ESTIMATORS`, or a function from an archive to one score for each candidate.
Contestant = str | Callable[[Archive], Any]


@dataclass(frozen=True)
class PosteriorMean:
    """A model's posterior mean of ρ from `fit`, as an estimator. `options` go to `fit`."""

    model: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, archive: Archive) -> xr.DataArray:
        tree = models.fit(archive, self.model, **{"progress": False, **self.options})
        return tree["posterior"].to_dataset()["rho"].mean(("chain", "draw"), skipna=False)


def named(given: Sequence[Contestant] | Mapping[str, Contestant]) -> dict[str, Contestant]:
    """The contestants by name. A model's name stands for its `PosteriorMean`."""
    if not isinstance(given, Mapping):
        listed = [given] if isinstance(given, str) else list(given)
        names = [_name(contestant) for contestant in listed]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(
                f"two estimators are called {listing(repeated)}. Drop one, or pass a mapping from "
                "names to estimators."
            )
        given = dict(zip(names, listed, strict=True))
    if not given:
        raise InputError("a study needs an estimator. Name at least one.")
    return {name: _resolved(contestant) for name, contestant in given.items()}


def scores_from(name: str, function: Callable[[Archive], Any], archive: Archive) -> Array:
    """A function's scores in the order of the archive's candidates."""
    scores = function(archive)
    if isinstance(scores, xr.DataArray) and scores.ndim == 1:
        scores = scores.to_series()
    if isinstance(scores, pd.Series | Mapping):
        scores = pd.Series(scores)
        if absent := [candidate for candidate in archive.candidates if candidate not in scores]:
            raise InputError(
                f"the estimator {name!r} gave no score for {listing(absent, 3)}. Label the scores "
                "by candidate, with NaN for any that is undefined."
            )
        scores = scores[archive.candidates]
    if np.shape(scores) != (len(archive.candidates),):
        raise InputError(
            f"the estimator {name!r} gave scores of shape {np.shape(scores)}. Return one number "
            f"for each of the {len(archive.candidates)} candidates."
        )
    return np.asarray(scores, float)


def identity(contestant: Any) -> str:
    """Text that changes when the contestant does, so that a study resumes only as it began."""
    if isinstance(contestant, str | PosteriorMean):
        return repr(contestant)
    function = getattr(contestant, "func", contestant)  # a partial's
    bound = [getattr(contestant, part, None) for part in ("args", "keywords")]
    with suppress(OSError, TypeError):  # typed at a prompt, or not a plain function
        bound.append(inspect.getsource(function))
    return repr([_name(function), *bound])


def _name(contestant: Contestant) -> str:
    if isinstance(contestant, PosteriorMean):
        return contestant.model
    if isinstance(contestant, str):
        return contestant
    function = getattr(contestant, "func", contestant)
    return getattr(function, "__name__", type(function).__name__)


def _resolved(contestant: Contestant) -> Contestant:
    if not isinstance(contestant, str) or contestant in ESTIMATORS:
        return contestant
    if contestant not in models.MODELS:
        known = [*ESTIMATORS, *models.MODELS]
        raise InputError(
            f"there is no estimator {contestant!r}. Choose from {listing(known, len(known))}."
        )
    return PosteriorMean(contestant)
