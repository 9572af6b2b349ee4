"""Predict final effects from an early checkpoint, on held-out experiments of the ASOS data set.

The data (Liu et al. 2021, CC BY 4.0) hold 78 online A/B tests with four unnamed metrics, read at
many checkpoints. Download the CSV from https://osf.io/64jsb, then:

    python examples/asos_early.py asos_digital_experiments_dataset.csv

For each metric, the relative lift after a quarter of a test predicts its final lift. Each test is
left out in turn, with all its arms; only the one parameter of the errors' correlation is fitted to
all tests. This takes a few minutes.

True effects are unknown, so the yardstick is the measured final lift, which includes the early
users. `predict` estimates the true effect, and gets no credit for their noise. The forecast of the
final reading adds that noise back. The last rows remove it from the yardstick instead.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import proxyrank as pr
from proxyrank.decisions.readings import Readings
from proxyrank.progress import progress_bar

EARLY, RESAMPLES = 0.25, 2000
COLUMNS = {
    "experiment": "experiment_id",
    "arm": "variant_id",
    "metric": "metric_id",
    "snapshot": "elapsed",
    "mean": "mean_t",
    "count": "count_t",
    "unit_variance": "variance_t",
    "control_mean": "mean_c",
    "control_count": "count_c",
    "control_unit_variance": "variance_c",
}


def held_out(archive: pr.Archive) -> pd.DataFrame:
    """Each test's lifts, and what a proxy that was chosen without it makes of the early one."""
    (final, early), omega = archive.estimates.effect.T, archive.estimates.covariance
    # The final lift, less what it owes to the early one's error, is that of the later data.
    weight = omega[:, 0, 1] / omega[:, 1, 1]
    table = pd.DataFrame({"test": archive.parents, "final": final, "raw early lift": early})
    table["z"] = final / np.sqrt(omega[:, 0, 0])
    table["later z"] = (final - weight * early) / np.sqrt(omega[:, 0, 0] - weight * omega[:, 0, 1])
    table["shared"] = omega[:, 0, 1] / np.sqrt(omega[:, 0, 0] * omega[:, 1, 1])
    for test in progress_bar(np.unique(archive.parents), label=archive.north_star):
        out = archive.parents == test
        proxy, new = pr.choose(archive.take(~out)), archive.take(out)
        readings = Readings.of(new, archive.metrics)  # of the final lift, only its size is used
        predicted = proxy.predict(new)["mean"].sel(experiment=new.experiments)
        table.loc[out, "predict"] = predicted.values
        table.loc[out, "forecast"] = proxy.north_star_reading(readings).mean
        table.loc[out, "archive mean"] = final[~out].mean()
    return table


def errors(table: pd.DataFrame) -> dict[str, str]:
    """Ratios of errors, with 90% intervals from resampling whole tests."""
    names = ["predict", "forecast", "raw early lift", "archive mean"]
    error = table[names].sub(table["final"], axis=0).abs().to_numpy()
    tests, rng = list(table.groupby("test").indices.values()), np.random.default_rng(0)
    picks = [range(len(tests)), *rng.integers(len(tests), size=(RESAMPLES, len(tests)))]
    samples = [error[np.concatenate([tests[k] for k in pick])] for pick in picks]
    losses = {
        "squared": pd.DataFrame([np.mean(each**2, 0) for each in samples], columns=names),
        "median": pd.DataFrame([np.median(each, 0) for each in samples], columns=names),
    }
    found = {"comparisons": str(len(table))}
    for ours in names[:2]:
        for kind, loss in losses.items():
            for rival in names[2:]:
                ratio = loss[ours] / loss[rival]
                lower, upper = ratio[1:].quantile([0.05, 0.95])
                label = f"{ours}: {kind} error / {rival}'s"
                found[label] = f"{ratio[0]:.2f} ({lower:.2f} to {upper:.2f})"
    return found


def agreement(table: pd.DataFrame) -> dict[str, str]:
    found = {"median sampling-error correlation": f"{table['shared'].median():.2f}"}
    for z, what in {"z": "finals", "later z": "later data"}.items():
        clear = table[table[z].abs() > 1.96]
        for name in ("predict", "forecast", "raw early lift"):
            right = (clear[name] * clear[z] > 0).sum()
            found[f"{name}: sign of significant {what}"] = f"{right} of {len(clear)}"
        same = (table["raw early lift"] * table[z] > 0).mean()
        found[f"raw early lift: sign of all {what}"] = f"{same:.0%}"
    return found


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
rows = pd.read_csv(parser.parse_args().csv, dtype={"experiment_id": str, "metric_id": str})
time = rows["time_since_start"]
rows["elapsed"] = time / time.groupby([rows["experiment_id"], rows["variant_id"]]).transform("max")

warnings.simplefilter("ignore", pr.decisions.ProxyWarning)
tables = {
    f"metric {name}": held_out(
        pr.planning.early_archive(rows, name, EARLY, columns=COLUMNS, relative=True)
    )
    for name in sorted(rows["metric_id"].unique())
}
print(pd.DataFrame({name: errors(table) for name, table in tables.items()}).to_string(), end="\n\n")
tables["all"] = pd.concat(tables.values())
print(pd.DataFrame({name: agreement(table) for name, table in tables.items()}).to_string())
