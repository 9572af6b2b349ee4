"""Rank proxies from arm means alone, on the ASOS Digital Experiments data set.

The data (Liu et al. 2021, CC BY 4.0) hold 78 online A/B tests with four unnamed metrics, read at
many checkpoints. Download the CSV from https://osf.io/64jsb, then:

    python examples/asos.py asos_digital_experiments_dataset.csv

No covariance between metrics was published, so the script shows how much depends on it.
"""

import argparse

import proxyrank as pr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")

archive = pr.read_archive(
    parser.parse_args().csv,
    north_star="4",
    columns={
        "experiment": "experiment_id",
        "arm": "variant_id",
        "metric": "metric_id",
        "snapshot": "time_since_start",
        "mean": "mean_t",
        "count": "count_t",
        "unit_variance": "variance_t",
        "control_mean": "mean_c",
        "control_count": "count_c",
        "control_unit_variance": "variance_c",
    },
    snapshot="last",
)
print(archive)
print(archive.exclusions["reason"].value_counts().to_string(), end="\n\n")

print("Uncorrected correlation of the effects with those on metric 4:")
print(pr.score(archive, "ols_r").to_pandas().round(2).to_string(), end="\n\n")

swept = pr.sweep(archive, "re_rho", correlations=[0, 0.3, 0.6, 0.9])
print("True-effect correlation by REML, at each assumed sampling-error correlation:")
print(swept["score"].to_pandas().round(2), end="\n\n")
print("Possible places, if each candidate has its own:")
print(swept[["best_rank", "worst_rank"]].to_pandas())
