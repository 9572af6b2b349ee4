"""Judge each model's NUTS posterior, `bayes` and a home-made score beside the moment estimators.

    python examples/compare_posteriors.py [--replicates 20] [--size 262] [--out STUDY.nc]

Every estimator sees the same simulated archives. NUTS takes seconds for each model and archive;
with `--out`, an interrupted run resumes.
"""

import argparse

import proxyrank as pr
from proxyrank import sim

MOMENTS = ["ols_r", "deming_slope", "tc_slope", "pda", "tc_rho", "re_rho"]


def blend(archive):
    """Any function from an archive to one score per candidate can take part."""
    return pr.score(archive, ["ols_r", "obs_corr"]).mean("estimator")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--size", type=int, default=262)
    parser.add_argument("--out")
    options = parser.parse_args()

    study = sim.Study(
        sim.paper_world(),
        sizes=[options.size],
        estimators=[*MOMENTS, blend, "bayes", *pr.models.MODELS],
        replicates=options.replicates,
    ).run(path=options.out)

    table = sim.summary(study).set_index("estimator").sort_values("pair_accuracy", ascending=False)
    shown = ["pair_accuracy", "gap", "gap_lower", "gap_upper", "top_regret", "bias", "rmse"]
    print(f"Simulated: {options.replicates} archives of {options.size} experiments. Gap to ols_r.")
    print(table[shown].round(3).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
