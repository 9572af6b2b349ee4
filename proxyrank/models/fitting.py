"""`fit`: from an archive to a checked posterior, under any registered model."""

import json
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Estimates, Level
from proxyrank.errors import InputError, listing
from proxyrank.models.bivariate import inference as bivariate
from proxyrank.models.convergence import ConvergenceWarning, convergence
from proxyrank.models.hierarchical import inference as hierarchical
from proxyrank.models.hierarchical.ranking_rule import verdict
from proxyrank.models.posterior import Fitted, to_tree
from proxyrank.models.priors import Priors
from proxyrank.models.sampling import Sampler


class Model(NamedTuple):
    """How to fit a model, and the levels of Ω_k that it can use."""

    fit: Callable[[Estimates, Priors, Sampler], Fitted]
    levels: tuple[Level, ...] = ("full", "pairs", "variances")


# Richest first: `auto` takes the first that the archive supports.
MODELS = {
    "joint": Model(partial(hierarchical.fit, jointly=True), ("full",)),
    "pooled": Model(partial(hierarchical.fit, jointly=False)),
    "bivariate": Model(bivariate.fit),
}


def fit(
    archive: Archive,
    model: str = "auto",
    *,
    seed: int = 0,
    priors: Priors | None = None,
    log_likelihood: bool = False,
    predictive: bool = False,
    **sampling: Any,
) -> xr.DataTree:
    """Draw from the posterior of each candidate's true-effect correlation with the north star.

    Args:
        archive: Past experiments.
        model: A name in `MODELS`, or `auto` for the richest that the archive supports.
        seed: The same seed gives the same draws.
        priors: In place of the defaults.
        log_likelihood: Add the log density of each experiment's north-star effect, given its
            candidates' effects, for leave-one-experiment-out comparison.
        predictive: Add the groups `prior` and `posterior_predictive`.
        sampling: Fields of `Sampler`, such as `draws`, `target_accept` and `progress`.

    Returns:
        A tree that ArviZ reads. `tree["posterior"]["rho"]` is (chain, draw, candidate), and
        `settings_of(tree)` holds the rest. A `ConvergenceWarning` names any check that failed.
    """
    archive.check_rankable()
    _check_overlap(archive)
    name = _chosen(model, archive.level)
    priors, sampler = priors or Priors(), Sampler(seed=seed, **sampling)
    fitted = MODELS[name].fit(archive.estimates, priors, sampler)

    checked = convergence(
        [fitted.posterior["rho"][1], *fitted.monitored], fitted.stats["diverging"]
    )
    for problem in checked.problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=2)

    extras = ["log_likelihood"] * log_likelihood + ["prior", "posterior_predictive"] * predictive
    tree = to_tree(fitted, archive, extras)
    settings = {
        "model": name,
        "north_star": archive.north_star,
        "level": archive.level,
        "notes": list(fitted.notes),
        "verdict": fitted.verdict or verdict(archive.estimates, priors),
        "convergence": {**checked._asdict(), "problems": checked.problems},
        "priors": asdict(priors),
        "sampler": asdict(sampler),
        "versions": {package: version(package) for package in ("proxyrank", "numpyro", "jax")},
    }
    tree.attrs["settings"] = json.dumps(settings, default=lambda value: value.tolist())
    return tree


def _chosen(model: str, level: Level) -> str:
    if model not in ("auto", *MODELS):
        raise InputError(f"there is no model {model!r}. Choose from {listing(['auto', *MODELS])}.")
    supported = [name for name, entry in MODELS.items() if level in entry.levels]
    if model not in ("auto", *supported):
        raise InputError(
            f"the model {model!r} needs sampling covariances that this archive lacks. Choose from "
            f"{listing(supported)}, or build the archive from unit-level rows with `summarize`."
        )
    return supported[0] if model == "auto" else model


def _check_overlap(archive: Archive) -> None:
    measured = ~np.isnan(archive.estimates.expanded.effect)
    most = (measured[:, 1:] & measured[:, :1]).sum(0).max()
    if most < MIN_EXPERIMENTS:
        raise InputError(
            f"too few experiments: no candidate is measured beside {archive.north_star!r} in more "
            f"than {most}, and ranking needs at least {MIN_EXPERIMENTS}. Add experiments that "
            "measure both."
        )
