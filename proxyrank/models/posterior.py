"""A fitted model as a DataTree that ArviZ reads, and its netCDF form."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import xarray as xr

from proxyrank import storage
from proxyrank.archive import Archive, Array
from proxyrank.errors import InputError
from proxyrank.models.priors import Priors
from proxyrank.models.ranking_rule import Verdict

# Variables by name, each as xarray takes it: (dimensions, values).
Variables = dict[str, tuple[Sequence[str], Array]]

DRAW = ("chain", "draw")
MATRIX = ("metric", "other_metric")


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """What a model hands to `fit`. Effects are in the metrics' own units.

    The three functions run only on request. The last two give `north_star` for each draw and
    experiment, conditional on that experiment's candidates, and NaN where it was not measured.
    """

    posterior: Variables  # `rho` is NaN for a candidate that cannot be scored
    prior: Callable[[], Variables]
    log_likelihood: Callable[[], Variables]
    posterior_predictive: Callable[[], Variables] = dict
    stats: Mapping[str, Array] = field(default_factory=dict)  # of NUTS
    shrunken: Variables = field(default_factory=dict)
    metrics: Array | None = None  # which of the north star and candidates the `metric` axis holds
    weights: Array | None = None  # (candidate, base metric)
    notes: Sequence[str] = ()
    verdict: Verdict | None = None


def normal_readings(
    reading: Array, mean: Array, sd: Array, seed: int
) -> tuple[Callable[[], Variables], Callable[[], Variables]]:
    """`log_likelihood` and `posterior_predictive`, where north-star readings are normal."""
    dims = (*DRAW, "experiment")

    def log_likelihood() -> Variables:
        density = -0.5 * ((reading - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)
        return {"north_star": (dims, density)}

    def posterior_predictive() -> Variables:
        return {"north_star": (dims, np.random.default_rng([seed, 1]).normal(mean, sd))}

    return log_likelihood, posterior_predictive


def to_tree(fitted: Fitted, archive: Archive, extras: Sequence[str]) -> xr.DataTree:
    """Label the draws and the data. `extras` names the optional groups to compute."""
    plain, cell = archive.estimates.expanded, ("experiment", "candidate")
    labels = {"experiment": archive.experiments, "candidate": archive.candidates}
    constants: Variables = {
        "north_star_variance": (cell[:1], plain.variance[:, 0]),
        "effect": (cell, plain.effect[:, 1:]),
        "variance": (cell, plain.variance[:, 1:]),
        "covariance": (cell, plain.north_star_covariance[:, 1:]),
    }
    if fitted.metrics is not None and fitted.weights is not None:
        names = np.array([archive.north_star, *archive.candidates])[fitted.metrics].tolist()
        labels |= {"metric": names, "other_metric": names, "base_metric": names[1:]}
        constants["weights"] = (("candidate", "base_metric"), fitted.weights)
    groups: dict[str, Variables] = {
        "posterior": fitted.posterior,
        "shrunken_effects": fitted.shrunken,
        "sample_stats": {name: (DRAW, values) for name, values in fitted.stats.items()},
        "observed_data": {"north_star": (cell[:1], plain.effect[:, 0])},
        "constant_data": constants,
    }
    groups |= {name: getattr(fitted, name)() for name in extras}

    def labelled(name: str) -> xr.Dataset:
        data = xr.Dataset(groups[name])
        data = data.assign_coords({d: labels.get(str(d), range(n)) for d, n in data.sizes.items()})
        if name in ("observed_data", "log_likelihood", "posterior_predictive"):
            # ArviZ cannot leave out a reading that was never taken.
            return data.isel(experiment=np.isfinite(plain.effect[:, 0]), missing_dims="ignore")
        return data

    return xr.DataTree.from_dict({name: labelled(name) for name in groups if groups[name]})


def check_fitted_to(tree: xr.DataTree, archive: Archive) -> None:
    """Refuse a posterior of other effects, or of other candidates."""
    cells, effect = tree["constant_data"].to_dataset(), archive.estimates.expanded.effect
    north_star = tree["observed_data"].to_dataset()["north_star"].dropna("experiment")
    if not (
        cells["candidate"].values.tolist() == archive.candidates
        and np.array_equal(cells["effect"], effect[:, 1:], equal_nan=True)
        and np.array_equal(north_star, effect[np.isfinite(effect[:, 0]), 0])
    ):
        raise InputError("the posterior was fitted to another archive. Fit this one.")


def priors_of(tree: xr.DataTree) -> Priors:
    """A posterior's priors. Those of format version 1 hold only for `bivariate` now."""
    given = settings_of(tree)["priors"]
    names = {entry.name for entry in fields(Priors)}
    if not names >= given.keys():
        names -= {"slope_mean", "slope_sd"}
    return Priors(**{name: given[name] for name in names & given.keys()})


def settings_of(tree: xr.DataTree) -> dict[str, Any]:
    """How a posterior was made, with its `notes`, its `convergence` and its `verdict`."""
    return json.loads(tree.attrs["settings"])


def save_posterior(tree: xr.DataTree, path: storage.StrPath) -> None:
    """Write a netCDF file. A failed save leaves any earlier file as it was."""
    storage.save_netcdf(tree, path, "posterior")


def load_posterior(path: storage.StrPath) -> xr.DataTree:
    """Open what `save_posterior` wrote."""
    return storage.load_netcdf(path, "posterior")
