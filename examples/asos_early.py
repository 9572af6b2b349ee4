"""Predict final effects from an early checkpoint, on held-out experiments of the ASOS data set.

The data (Liu et al. 2021, CC BY 4.0) hold 78 online A/B tests with four unnamed metrics, read at
many checkpoints. Download the CSV from https://osf.io/64jsb, then:

    python examples/asos_early.py asos_digital_experiments_dataset.csv

Each metric's final relative lift is the north star in turn, and lifts after a quarter of the test
are the candidates. Every test is predicted by a proxy that was chosen without it.

True effects are unknown, so the yardstick is the measured final lift. That includes the early
users, which favours the raw early lift. No covariances were published, and none is assumed.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import proxyrank as pr

EARLY, SPLITS = 0.25, 10
COLUMNS = {
    "experiment": "experiment_id",
    "arm": "variant_id",
    "mean": "mean_t",
    "count": "count_t",
    "unit_variance": "variance_t",
    "control_mean": "mean_c",
    "control_count": "count_c",
    "control_unit_variance": "variance_c",
}


def checkpoints(path: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The last rows within the first quarter of each test, and its final rows."""
    rows = pd.read_csv(path, dtype={"experiment_id": str, "metric_id": str})
    time, metric = rows.pop("time_since_start"), rows.pop("metric_id")
    arms = [rows["experiment_id"], rows["variant_id"]]
    end = time.groupby(arms).transform("max")
    early = time.where(time <= EARLY * end).groupby(arms).transform("max")
    return (
        rows[time == early].assign(metric="early " + metric),
        rows[(time == end) & early.notna()].assign(metric="final " + metric),
    )


def held_out(archive: pr.Archive, same_metric: str) -> pd.DataFrame:
    """Predict each tenth of the tests from the rest. A test's arms stay together."""
    effect, tables = archive.effect.to_pandas(), []
    final = effect[archive.north_star]
    for split in range(SPLITS):
        out = archive.parents % SPLITS == split
        proxy = pr.choose(archive.take(~out))
        table = proxy.predict(archive.take(out), use_north_star=False).to_pandas()
        tables.append(table.assign(archive_mean=final[~out].mean(), established=proxy.established))
    se = np.sqrt(archive.variance.to_pandas()[archive.north_star])
    table = pd.concat(tables).assign(final=final, se=se, early=effect[same_metric])
    return table.dropna(subset=["final", "early"])


def judged(table: pd.DataFrame) -> dict[str, object]:
    error = table[["mean", "early", "archive_mean"]].sub(table["final"], axis=0)
    squared, absolute = (error**2).mean(), error.abs().median()
    # The interval is for the true effect, so it is widened by the final lift's own error.
    reach = np.hypot((table["upper"] - table["lower"]) / 2, 1.645 * table["se"])
    clear = table[table["final"].abs() > 1.96 * table["se"]]
    right = (clear[["mean", "early"]].mul(clear["final"], axis=0) > 0).sum()
    return {
        "comparisons": len(table),
        "proxy established": f"{table['established'].mean():.0%}",
        "squared error / archive mean's": round(squared["mean"] / squared["archive_mean"], 2),
        "  the same for the raw early lift": round(squared["early"] / squared["archive_mean"], 2),
        "median error / archive mean's": round(absolute["mean"] / absolute["archive_mean"], 2),
        "  likewise for the raw early lift": round(absolute["early"] / absolute["archive_mean"], 2),
        "within the widened 90% interval": f"{(error['mean'].abs() <= reach).mean():.0%}",
        "right sign, of significant finals": f"{right['mean']} of {len(clear)}",
        "  and by the raw early lift": f"{right['early']} of {len(clear)}",
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
warnings.simplefilter("ignore", pr.decisions.ProxyWarning)
early, final = checkpoints(parser.parse_args().csv)
for title, own_only in {"the metric's own early lift": True, "all four early lifts": False}.items():
    results = {}
    for north_star, rows in final.groupby("metric"):
        own = north_star.replace("final", "early")
        table = pd.concat([rows, early[early["metric"] == own] if own_only else early])
        archive = pr.read_archive(table, north_star, columns=COLUMNS, relative=True)
        results[north_star] = judged(held_out(archive, own))
    print(f"Candidates: {title}", pd.DataFrame(results).to_string(), "", sep="\n")
