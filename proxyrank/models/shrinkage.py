"""Each experiment's true effects on one candidate and the north star."""

import numpy as np
import xarray as xr

from proxyrank.errors import InputError, listing
from proxyrank.models.bivariate import shrinkage as bivariate
from proxyrank.models.posterior import MATRIX, settings_of


def shrunken_effects(posterior: xr.DataTree, candidate: str) -> xr.Dataset:
    """The posterior mean of the true effects, for each experiment that measures both metrics.

    Returns:
        `effect`, `shrunken` and Ω_k as `error`, and the posterior means of the true effects' `mean`
        and `covariance`. The candidate is the first `metric`, and the north star the second.
        From `joint` and `pooled`, a sampling covariance that the archive lacks stays NaN.
    """
    settings = settings_of(posterior)
    if settings["model"] == "bivariate":
        return bivariate.shrunken_effects(posterior, candidate)
    if "shrunken_effects" not in posterior.children:
        raise InputError("this posterior has no shrunken effects. Fit the default model.")
    cells = posterior["constant_data"].to_dataset()
    covered = cells["weights"].dropna("candidate")["candidate"].values
    if candidate not in covered:
        raise InputError(f"{candidate!r} has no shrunken effects. Choose from {listing(covered)}.")
    cells = cells.sel(candidate=candidate).assign(posterior["observed_data"].to_dataset())
    cells = cells.dropna("experiment", subset=["effect", "north_star"])

    weights = cells["weights"].values
    mixing = np.array([np.r_[0, weights], np.r_[1, 0 * weights]])
    true = posterior["shrunken_effects"].to_dataset()["mean"].sel(experiment=cells["experiment"])
    means = posterior["posterior"].to_dataset()[["mean", "covariance"]].mean(["chain", "draw"])
    entries = cells[["variance", "covariance", "north_star_variance"]].to_dataarray().values
    cell = ("experiment", "metric")
    variables = {
        "effect": (cell, np.column_stack([cells["effect"], cells["north_star"]])),
        "shrunken": (cell, true.values @ mixing.T),
        "error": (("experiment", *MATRIX), entries.T[:, [[0, 1], [1, 2]]]),
        "mean": ("metric", mixing @ means["mean"].values),
        "covariance": (MATRIX, mixing @ means["covariance"].values @ mixing.T),
    }
    names = [candidate, settings["north_star"]]
    return xr.Dataset(variables, {"experiment": cells["experiment"].values, "metric": names})
