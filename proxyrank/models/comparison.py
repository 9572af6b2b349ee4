"""Which model best predicts a left-out experiment's north-star effect from its candidates."""

import warnings
from collections.abc import Mapping

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.errors import InputError


def compare_models(posteriors: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Leave-one-experiment-out comparison, by Pareto-smoothed importance sampling.

    Args:
        posteriors: Fits of one archive with `log_likelihood=True`, by name. A `bivariate` fit
            enters once for each of its candidates, so first select a few with `sel`.

    Returns:
        ArviZ's table, best first, over the `experiments` that every entry predicts. `unreliable`
        counts those whose importance weights are too uneven to trust.
    """
    densities = {}
    observed = [tree["observed_data"].to_dataset() for tree in posteriors.values()]
    for name, tree in posteriors.items():
        if "log_likelihood" not in tree.children:
            raise InputError(f"{name!r} has no log-likelihood. Fit it with `log_likelihood=True`.")
        if not observed[0].equals(tree["observed_data"].to_dataset()):
            raise InputError(f"{name!r} was fitted to other effects. Compare fits of one archive.")
        density = tree["log_likelihood"].to_dataset()["north_star"]
        if "candidate" not in density.dims:
            densities[name] = density
            continue
        for one in density.dropna("candidate", how="all").transpose("candidate", ...):
            densities[f"{name}: {one['candidate'].item()}"] = one.drop_vars("candidate")
    common = np.all([d.notnull().all(["chain", "draw"]) for d in densities.values()], axis=0)
    if len(densities) < 2 or common.sum() < 2:
        raise InputError(
            "a comparison needs two models and two experiments that both predict. Add a model, or "
            "select candidates that were measured together."
        )
    with warnings.catch_warnings(action="ignore"):  # the table carries what they would say
        scores = {name: _left_out(d.isel(experiment=common)) for name, d in densities.items()}
        table = arviz_stats.compare(scores)
    unreliable = {name: int((~(s.pareto_k <= s.good_k)).sum()) for name, s in scores.items()}
    return table.assign(unreliable=pd.Series(unreliable), experiments=common.sum())


def _left_out(density: xr.DataArray) -> "arviz_stats.utils.ELPDData":
    tree = xr.DataTree.from_dict({"log_likelihood": density.astype(float).to_dataset()})
    return arviz_stats.loo(tree, pointwise=True, reff=1.0)
