"""A fitted model as a DataTree that ArviZ reads, and its netCDF form."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from proxyrank import storage
from proxyrank.archive import Archive, Array

# Variables by name, each as xarray takes it: (dimensions, values).
Variables = dict[str, tuple[Sequence[str], Array]]

DRAW = ("chain", "draw")


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """What a model hands to `fit`. Effects are in the metrics' own units.

    The three functions run only on request. The last two give `north_star` for each draw and
    experiment, conditional on that experiment's candidates, and NaN where it was not measured.
    """

    posterior: Variables  # `rho` is NaN for a candidate that cannot be scored
    stats: Mapping[str, Array]
    prior: Callable[[], Variables]
    log_likelihood: Callable[[], Variables]
    posterior_predictive: Callable[[], Variables]
    monitored: Sequence[Array] = ()  # draws that must have converged, besides those of `rho`
    notes: Sequence[str] = ()
    verdict: Mapping[str, Any] | None = None  # can_rank, reason, evidence


def to_tree(fitted: Fitted, archive: Archive, extras: Sequence[str]) -> xr.DataTree:
    """Label the draws and the data. `extras` names the optional groups to compute."""
    plain, cell = archive.estimates.expanded, ("experiment", "candidate")
    groups: dict[str, Variables] = {
        "posterior": fitted.posterior,
        "sample_stats": {name: (DRAW, values) for name, values in fitted.stats.items()},
        "observed_data": {"north_star": (cell[:1], plain.effect[:, 0])},
        "constant_data": {
            "north_star_variance": (cell[:1], plain.variance[:, 0]),
            "effect": (cell, plain.effect[:, 1:]),
            "variance": (cell, plain.variance[:, 1:]),
            "covariance": (cell, plain.north_star_covariance[:, 1:]),
        },
    }
    groups |= {name: getattr(fitted, name)() for name in extras}
    labels = {"experiment": archive.experiments, "candidate": archive.candidates}

    def labelled(variables: Variables) -> xr.Dataset:
        data = xr.Dataset(variables)
        return data.assign_coords({d: labels.get(str(d), range(n)) for d, n in data.sizes.items()})

    return xr.DataTree.from_dict({name: labelled(group) for name, group in groups.items()})


def settings_of(tree: xr.DataTree) -> dict[str, Any]:
    """How a posterior was made, with its `notes`, its `convergence` and its `verdict`."""
    return json.loads(tree.attrs["settings"])


def save_posterior(tree: xr.DataTree, path: storage.StrPath) -> None:
    """Write a netCDF file. A failed save leaves any earlier file as it was."""
    storage.save_netcdf(tree, path, "posterior")


def load_posterior(path: storage.StrPath) -> xr.DataTree:
    """Open what `save_posterior` wrote."""
    return storage.load_netcdf(path, "posterior")
