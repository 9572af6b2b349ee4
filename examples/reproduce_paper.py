"""Regenerate the simulated tables and figures of "The Noise Is the Signal" (Provenzano).

    python examples/reproduce_paper.py FOLDER [--replicates 200]

It takes a few minutes, and resumes if interrupted. Each table is printed beside the paper's figures
and saved in FOLDER with the plots. docs/paper.md says what reproduces and what does not.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from proxyrank import sim
from proxyrank.estimators.descriptive import effective_size, reliability
from proxyrank.ranking import score_estimates, spearman
from proxyrank.report.plots import simulation as plots
from proxyrank.report.plots.saving import save
from proxyrank.sim.covariances import Loadings

SIZE, RELIABILITY, NOISE = 262, 0.104, 12.6745
RUNGS = (RELIABILITY, 0.373, 0.6, 0.951)
SWEPT = ["deming_slope", "ols_r", "deming_cov_slope", "tc_slope", "pda", "tc_rho", "obs_corr"]
CATALOGS = 10

# The paper's figures, for SWEPT and then re_rho. None is where it prints none.
PRINTED = pd.DataFrame(
    {
        "pair_accuracy": [0.854, 0.817, 0.788, 0.730, 0.643, 0.421, 0.793, 0.721],
        "ceiling": [0.928, 0.909, 0.930, 0.935, 1, 1, None, None],
        "ablated": [0.807, 0.602, 0.807, 0.715, 0.632, None, 0, None],
        "defined_pair_accuracy": [None, None, None, 0.748, 0.658, 0.676, None, None],
        "top_regret": [0.0414, 0.0123, 0.0629, 0.0862, 0.1331, 0.1675, None, 0.0743],
        "top_recovery": [0.523, 0.667, 0.408, 0.341, 0.211, 0.176, None, 0.347],
        "bias": [None, -0.187, None, None, None, -0.062, None, 0.006],
        "rmse": [None, 0.216, None, None, None, None, None, 0.263],
    },
    [*SWEPT, "re_rho"],
)


def beside_printed(ours):
    both = pd.concat({"ours": ours, "paper": PRINTED[ours.columns]}, axis=1)
    return both.swaplevel(axis=1)[ours.columns]


def descriptive(world, replicates):
    """What the preset was calibrated to: in the world itself, and in its median archive."""
    archives = sim.draw_estimates(world, SIZE, range(replicates))
    effect, variance = archives.expanded.effect.mT, archives.expanded.variance.mT
    reliabilities, rho = reliability(effect, variance), world.rho.values
    baseline, shared = score_estimates(archives, ["ols_r", "obs_corr"]).swapaxes(0, 1)

    def typical(values):
        return np.median(np.median(values, -1))

    rows = {
        "north-star reliability": (0.104, world.reliability, np.median(reliabilities[:, 0])),
        "median reliability": (
            0.759,
            np.median(world.reliabilities[1:]),
            typical(reliabilities[:, 1:]),
        ),
        "effective size": (13.1, None, typical(effective_size(effect[:, 1:]))),
        "median obs_corr": (0.355, np.median(world.error_correlation), typical(shared)),
        "alignment": (0.697, world.alignment, np.median(spearman(shared, rho))),
        "ols_r bias": (
            -0.187,
            np.mean(sim.limit_scores(world, "ols_r") - rho),
            np.median(np.mean(baseline - rho, -1)),
        ),
    }
    return pd.DataFrame(rows, ["paper", "world", "median archive"], dtype=float).T


def construction():
    """The closed form's crossover, and its largest distance from Monte Carlo over five sizes."""
    sizes, rows = np.array([20, 50, 100, 262, 1000]), {}
    for alignment, printed in {0.65: 516, 0.686: 605, 0.336: 151}.items():
        setting = (alignment, 1, NOISE)
        exact = sim.uncorrected_accuracy(sizes, *setting), sim.corrected_accuracy(sizes, NOISE)
        drawn = np.transpose([sim.simulate_construction(size, *setting) for size in sizes])
        rows[alignment] = printed, sim.crossover_size(*setting), np.abs(drawn - exact).max()
    return pd.DataFrame(rows, ["paper", "ours", "Monte Carlo gap"]).T.rename_axis("alignment")


def bibaut(replicates):
    rows = {}
    for units in (5000, 200_000):
        world = sim.bibaut_world(units)
        batches = (
            sim.draw_estimates(world, None, [(i, j) for j in range(20)]) for i in range(replicates)
        )
        undefined = [np.isnan(score_estimates(batch, "tc_rho")[:, 0]) for batch in batches]
        rows[units] = world.reliability, np.mean(undefined)
    return pd.DataFrame(rows, ["reliability", "tc_rho undefined for S1"]).T.rename_axis("units")


def faithful_are_quiet(world):
    """A what-if: deal the metrics' signal-to-noise ratios again, the lowest to the highest ρ."""
    parts = Loadings.of(world.effect_covariance)
    noise = np.sqrt(world.templates.variance.mean(0))
    ratio = parts.sd / noise
    ratio[1 + np.argsort(-parts.rho)] = np.sort(ratio[1:])
    return replace(world, effect_covariance=parts._replace(sd=ratio * noise).covariance())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replicates", type=int, default=200)
    options = parser.parse_args()
    folder, replicates = options.folder, options.replicates
    folder.mkdir(parents=True, exist_ok=True)

    def run(name, worlds, estimators=SWEPT, **design):
        study = sim.Study(worlds, estimators=estimators, replicates=replicates, **design)
        with ProcessPoolExecutor(initializer=threadpool_limits, initargs=[1]) as pool:
            return study.run(executor=pool, path=folder / f"{name}.nc")

    def show(name, table):
        table.to_csv(folder / f"{name}.csv")
        print(f"\n{name}\n{table.round(3).to_string(na_rep='-')}", flush=True)

    world = sim.paper_world()
    show("descriptive", descriptive(world, replicates))
    show("construction", construction())
    show("bibaut", bibaut(replicates))
    save(plots.construction(SIZE, 0.65, 1, NOISE), folder / "mechanism.png")

    primary = run("primary", world, list(PRINTED.index))
    ablated = run("ablation", world, list(PRINTED.index), sizes=[SIZE], ablation=True)
    here = sim.summary(primary.sel(size=SIZE)).set_index("estimator")
    here["ablated"] = sim.ablation(ablated)["zero"].squeeze().to_series()
    show("dose", beside_printed(here[["pair_accuracy", "ceiling", "ablated"]]))
    show("gaps", here[["gap", "gap_lower", "gap_upper"]])
    show("losses", beside_printed(here[["defined_pair_accuracy", "top_regret", "top_recovery"]]))
    show("estimation", beside_printed(here[["bias", "rmse"]]).dropna(how="all"))
    means = sim.mean_losses(primary).sel(estimator=["ols_r", "re_rho", "tc_rho"])
    by_size = means[["pair_accuracy", "defined_pair_accuracy", "bias", "rmse"]]
    show("by_size", by_size.to_dataframe(["estimator", "size"]))
    save(plots.accuracy_by_size(primary, SIZE), folder / "accuracy.png")
    save(plots.ablation(ablated), folder / "ablation.png")
    save(plots.displacement(primary.sel(size=SIZE)), folder / "displacement.png")

    # The paper calibrates two arms to its archive. One simulated archive stands in for that.
    stand_in = sim.draw(world).archive
    arms = {arm: sim.calibrate(stand_in, arm) for arm in sim.ARMS}
    worlds = {"preset": world, **arms, "faithful_are_quiet": faithful_are_quiet(world)}
    sweep = run("sweep", worlds, reliabilities=RUNGS)
    first = sim.crossover(sweep)["first_size"].drop_sel(estimator="ols_r")
    show("crossover", first.to_series().unstack("reliability").astype(float))
    accuracy = sim.mean_losses(sweep)["pair_accuracy"].sel(size=SIZE, reliability=RELIABILITY)
    show("arms", accuracy.to_pandas())
    save(plots.crossover_map(sweep.sel(arm="preset"), world), folder / "crossover.png")
    for arm, calibrated in arms.items():
        found = sim.audit(stand_in, calibrated)
        show(f"audit_{arm}", found[["departure", "spread", "inside"]].to_dataframe())
        save(plots.audit(found), folder / f"audit_{arm}.png")

    # What the paper does not print is drawn at random. Which findings survive other draws?
    catalogs = {f"catalog {i}": sim.paper_world(i) for i in range(CATALOGS)}
    quiet = {name: faithful_are_quiet(catalog) for name, catalog in catalogs.items()}
    for name, worlds in {"catalogs": catalogs, "faithful_are_quiet": quiet}.items():
        found = sim.mean_losses(run(name, worlds, sizes=[SIZE])).squeeze("size")
        table = found["pair_accuracy"].to_pandas()
        table["tc_slope's ceiling"] = found["ceiling"].sel(estimator="tc_slope")
        show(name, pd.concat([table, table.agg(["mean", "min", "max"])]))


if __name__ == "__main__":
    main()
