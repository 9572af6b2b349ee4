"""What a study shows: mean losses, gaps to the baseline, the crossover and the ablation."""

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.errors import InputError, listing
from proxyrank.ranking import BASELINE

# The losses that estimators are compared on, and whether more of each is better.
HIGHER_IS_BETTER = {
    "pair_accuracy": True,
    "defined_pair_accuracy": True,
    "top_regret": False,
    "top_recovery": True,
    "rmse": False,
}
RESAMPLES = 2000
LEVEL = 0.95
FEWEST_REPLICATES = 5


def mean_losses(study: xr.Dataset) -> xr.Dataset:
    """Each loss averaged over the replicates that define it; `rmse` as a root mean square."""
    return study.mean("replicate").assign(rmse=(study["rmse"] ** 2).mean("replicate") ** 0.5)


def gaps(
    study: xr.Dataset, loss: str = "pair_accuracy", baseline: str = BASELINE, *, seed: int = 0
) -> xr.Dataset:
    """Each estimator's mean loss less the baseline's: `gap`, `lower` and `upper`.

    The 95% interval is a paired bootstrap over replicates. It says how well the simulation knows
    the expected gap, not how much the gap varies from one archive to the next.
    """
    if loss not in HIGHER_IS_BETTER:
        raise InputError(f"cannot compare on {loss!r}. Choose from {listing(HIGHER_IS_BETTER)}.")
    if baseline not in study["estimator"].values:
        raise InputError(
            f"the study lacks the baseline {baseline!r}. Add it to the estimators, or choose from "
            f"{listing(study['estimator'].values)}."
        )
    count = study.sizes["replicate"]
    if count < FEWEST_REPLICATES:
        raise InputError(f"{count} replicates give no interval. Run at least {FEWEST_REPLICATES}.")
    paired = study[loss] - study[loss].sel(estimator=baseline, drop=True)
    paired = paired.transpose(..., "replicate")
    gap = paired.mean("replicate")
    rng, rows = np.random.default_rng(seed), paired.values.reshape(-1, count)
    terms, evenly = np.stack([np.nan_to_num(rows), ~np.isnan(rows)]), np.full(count, 1 / count)
    sums = [terms @ rng.multinomial(count, evenly, 100).T for _ in range(RESAMPLES // 100)]
    totals, counts = np.concatenate(sums, -1)
    # A resample with no defined pair leaves the interval undefined.
    means = totals / np.where(counts > 0, counts, np.nan)
    ends = np.quantile(means, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1)
    lower, upper = (gap.copy(data=end.reshape(gap.shape)) for end in ends)
    attrs = {"loss": loss, "baseline": baseline}
    return xr.Dataset({"gap": gap, "lower": lower, "upper": upper}, attrs=attrs)


def crossover(
    study: xr.Dataset, loss: str = "pair_accuracy", baseline: str = BASELINE
) -> xr.Dataset:
    """Where each estimator overtakes the baseline.

    Returns:
        The `gaps`; `standing`, which is 1 where the interval shows the estimator ahead, -1 where
        it shows it behind, and 0 where it shows neither; and `first_size`, the smallest size at
        which it is ahead, or NaN if there is none in the study.
    """
    found = gaps(study, loss, baseline)
    sign = 1 if HIGHER_IS_BETTER[loss] else -1
    standing = sign * ((found["lower"] > 0).astype(int) - (found["upper"] < 0))
    first = found["size"].where(standing > 0).fillna(np.inf).min("size")
    first = first.where(first < np.inf).transpose(*(d for d in standing.dims if d != "size"))
    return found.assign(standing=standing, first_size=first)


def ablation(study: xr.Dataset, loss: str = "pair_accuracy") -> xr.Dataset:
    """The mean loss with Ω_xy as `measured`, with it `zero`, and the `change` between them."""
    if "error_covariance" not in study.dims:
        raise InputError("this study has no ablation. Run it with `ablation=True`.")
    means = mean_losses(study)[loss].to_dataset("error_covariance")
    return means.assign(change=means["zero"] - means["measured"])


def summary(study: xr.Dataset, baseline: str = BASELINE) -> pd.DataFrame:
    """A row for each world, size and estimator: mean losses, and the `gap` in pair accuracy."""
    found = gaps(study, baseline=baseline).rename(lower="gap_lower", upper="gap_upper")
    means = mean_losses(study).drop_dims("decile").merge(found, compat="override")
    order = [str(dim) for dim in study["pair_accuracy"].dims if dim != "replicate"]
    return means.reset_coords(drop=True).to_dataframe(order).reset_index()
