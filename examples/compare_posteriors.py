"""Compare Bayesian with moment estimators on simulated archives, then look at posteriors in ArviZ.

    python examples/compare_posteriors.py [--replicates 30] [--size 100] [--out FOLDER]

Every estimator ranks the same archives, whose true-effect correlations are known. `bayes` stands
for the default model there, since it is a short run of it. One more archive is then fitted in full.
"""

import argparse
from pathlib import Path

import arviz_plots as az
import numpy as np

import proxyrank as pr
from proxyrank import sim

MOMENTS = ["ols_r", "deming_slope", "tc_slope", "pda", "tc_rho", "re_rho"]
MODELS = ["joint", "pooled"]  # with and without the covariances between candidates
MARKERS = {"truth": "kD", "ols_r": "C3o", "tc_rho": "C2s"}


def blend(archive):
    """Any function from an archive to one score per candidate can take part."""
    return pr.score(archive, ["ols_r", "obs_corr"]).mean("estimator")


def compare_rankings(world, size, replicates):
    estimators = [*MOMENTS, blend, "bayes"]
    study = sim.Study(world, sizes=[size], estimators=estimators, replicates=replicates).run()
    table = sim.summary(study).set_index("estimator").sort_values("pair_accuracy", ascending=False)
    shown = ["pair_accuracy", "gap", "gap_lower", "gap_upper", "top_regret", "bias", "rmse"]
    print(f"Simulated: {replicates} archives of {size} experiments. The gap is to ols_r.")
    print(table[shown].round(3).to_string(na_rep="-"))


def forest(posteriors, points):
    """Each model's intervals for ρ, with the truth and the moment estimates marked among them."""
    names = points["truth"]["candidate"].values
    plot = az.plot_forest(
        posteriors,
        var_names=["rho"],
        coords={"candidate": names},
        combined=True,
        ci_probs=(0.5, 0.9),
        labels=["candidate"],
        figure_kwargs={"figsize": (9, 6), "layout": "constrained"},
    )
    axes = plot.viz["plot"].sel(column="forest").item()
    rows = plot.aes["y"]["rho"].mean("model").sel(candidate=names)
    for label, values in points.items():
        axes.plot(values, rows, MARKERS[label], markersize=5, label=label)
    for place, model in enumerate(posteriors):
        axes.plot([], [], color=f"C{place}", label=f"{model}: 50% and 90%")
    axes.set(xlabel="true-effect correlation with the north star", title="One simulated archive")
    axes.figure.legend(loc="outside lower center", ncols=5)
    return plot


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=30)
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("output"), help="a folder for the plots")
    options = parser.parse_args()

    world = sim.paper_world().with_reliability(0.4)
    compare_rankings(world, options.size, options.replicates)

    archive, truth, _ = sim.draw(world, options.size, seed=0)
    posteriors = {model: pr.fit(archive, model) for model in MODELS}
    # Eight candidates, evenly spaced from the best to the worst.
    truth = truth.sortby(-truth)[np.linspace(0, truth.size - 1, 8).round().astype(int)]
    names = truth["candidate"].values
    moments = {name: pr.score(archive, name).sel(candidate=names) for name in ("ols_r", "tc_rho")}
    plots = {
        "forest.png": forest(posteriors, {"truth": truth, **moments}),
        "trace.png": az.plot_trace(
            posteriors["joint"],
            var_names=["rho"],
            coords={"candidate": names[[0, -1]]},
            figure_kwargs={"figsize": (9, 3.5), "layout": "constrained"},
        ),
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for name, plot in plots.items():
        plot.savefig(options.out / name, dpi=120)
        print(f"Saved {options.out / name}")


if __name__ == "__main__":
    main()
