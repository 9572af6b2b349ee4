"""`fit`: from an archive to a checked posterior, under any registered model."""

import json
import warnings
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Level
from proxyrank.errors import InputError, listing
from proxyrank.models.convergence import ConvergenceWarning, convergence
from proxyrank.models.hierarchical import fitted as hierarchical
from proxyrank.models.hierarchical.inference import TrueEffects, verdict
from proxyrank.models.posterior import Fitted, check_fitted_to, priors_of, settings_of, to_tree
from proxyrank.models.priors import Priors
from proxyrank.models.sampler import Sampler

# The levels of Ω_k that each model can use. Richest first: `auto` takes the first that fits.
MODELS: dict[str, tuple[Level, ...]] = {
    "joint": ("full",),
    "pooled": ("full", "pairs", "variances"),
    "bivariate": ("full", "pairs", "variances"),
}


def fit(
    archive: Archive,
    model: str | Callable[..., None] = "auto",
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
        model: A name in `MODELS`; `auto`, for the richest that the archive supports; or a NumPyro
            function of `(data, priors)` with a site `rho`, such as `models.default_model`.
        seed: The same seed gives the same draws.
        priors: In place of the defaults.
        log_likelihood: Add the log density of each experiment's north-star effect, given its
            candidates' effects, for leave-one-experiment-out comparison.
        predictive: Add the groups `prior` and `posterior_predictive`.
        sampling: Fields of `Sampler`, such as `draws` and `progress`.

    Returns:
        A tree that ArviZ reads. `tree["posterior"]["rho"]` is (chain, draw, candidate), and
        `settings_of(tree)` holds the rest. A `ConvergenceWarning` names any check that failed.
    """
    archive.check_rankable()
    _check_overlap(archive)
    model = model if callable(model) else _chosen(model, archive.level)
    priors, sampler = priors or Priors(), Sampler(seed=seed, **sampling)
    fitted = _sampled(archive, model, priors, sampler, log_likelihood or predictive)

    checked = convergence([fitted.posterior["rho"][1]], fitted.stats.get("diverging"))
    for problem in checked.problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=2)

    extras = ["log_likelihood"] * log_likelihood + ["prior", "posterior_predictive"] * predictive
    tree = to_tree(fitted, archive, extras)
    settings = {
        "model": model if isinstance(model, str) else getattr(model, "__name__", "own model"),
        "method": "NUTS" if fitted.stats else "Gibbs sampling",
        "north_star": archive.north_star,
        "lower_is_better": list(archive.settings.get("lower_is_better") or []),
        "level": archive.level,
        "notes": list(fitted.notes),
        "verdict": fitted.verdict or verdict(archive.estimates, priors),
        "convergence": {**checked._asdict(), "problems": checked.problems},
        "priors": asdict(priors),
        "sampler": asdict(sampler),
        "versions": {name: version(name) for name in ("proxyrank", "numpy", "numpyro", "jax")},
    }
    tree.attrs["settings"] = json.dumps(settings, default=lambda value: value.tolist())
    return tree


def true_effects_of(
    archive: Archive, posterior: xr.DataTree | None = None, seed: int = 0
) -> TrueEffects:
    """The draws of Σ and the means in a posterior of this archive. By default, one is fitted.

    Only `joint` and `pooled` have such draws. For any other posterior the default model is fitted
    under the same priors, and the posterior's own verdict is kept.
    """
    if posterior is None:
        posterior = fit(archive, seed=seed)
    check_fitted_to(posterior, archive)
    ruling = settings_of(posterior)["verdict"]
    if "weights" not in posterior["constant_data"]:
        posterior = fit(archive, seed=seed, priors=priors_of(posterior))
    draws = posterior["posterior"].to_dataset()
    names = {name: place for place, name in enumerate([archive.north_star, *archive.candidates])}
    return TrueEffects(
        metrics=np.array([names[name] for name in draws["metric"].values]),
        weights=posterior["constant_data"].to_dataset()["weights"].values,
        verdict=ruling,
        **{
            name: np.concatenate(draws[name].values)
            for name in ("mean", "covariance", "scale_matrix", "tail_df")
        },
    )


def _sampled(
    archive: Archive,
    model: str | Callable[..., None],
    priors: Priors,
    sampler: Sampler,
    pointwise: bool,
) -> Fitted:
    """The two that run NUTS are imported here, so that the default loads no JAX."""
    if callable(model):
        from proxyrank.models import own_model

        return own_model.fit(model, archive.estimates, priors, sampler)
    if model == "bivariate":
        from proxyrank.models.bivariate import inference

        return inference.fit(archive.estimates, priors, sampler)
    jointly = model == "joint"
    return hierarchical.fit(archive.estimates, priors, sampler, pointwise, jointly=jointly)


def _chosen(model: str, level: Level) -> str:
    if model not in ("auto", *MODELS):
        raise InputError(f"there is no model {model!r}. Choose from {listing(['auto', *MODELS])}.")
    supported = [name for name, levels in MODELS.items() if level in levels]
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
