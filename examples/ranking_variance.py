"""How much of a ranking's accuracy is due to the archive, the sampler's seed, and the process?

A pilot grid chooses the design, and fresh archives confirm it. The archives are simulated, so the
true order is known. Pair accuracy is a continuous score, since pairs are not independent trials.

Run: python examples/ranking_variance.py [PICTURE.png]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import proxyrank as pr
from proxyrank import variance
from proxyrank.ranking.losses import pair_accuracy
from proxyrank.report.plots.saving import save
from proxyrank.report.plots.variance import components_against_floors
from proxyrank.variance.floor import resolution

EXPERIMENTS = 60
# The smallest variances of interest: standard deviations of 3 points of accuracy, and of 1.
TARGETS = {"construction": 0.03**2, "sampling": 0.01**2, "interaction": 0.01**2}

seen = set()


def accuracy(archive_seed, sampler_seed):
    pr.models.keep_compiled_models()
    world = pr.sim.paper_world().with_reliability(0.5)
    archive, truth, _ = pr.sim.draw(world, EXPERIMENTS, seed=archive_seed)
    rho = pr.fit(archive, seed=sampler_seed, progress=False)["posterior"]["rho"]
    return float(pair_accuracy(rho.mean(("chain", "draw")).values, truth.values))


def measure(*cell):
    """A cell's first run happens here, and each repeat in a new process."""
    if cell not in seen:
        seen.add(cell)
        return accuracy(*cell)
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(accuracy, *cell).result()


def show(title, result):
    rows, columns = result["runs"].shape
    print(f"{title}: {rows} archives × {columns} seeds, {int(result['runs'].sum())} runs")
    print(f"  mean pair accuracy {result['rate'].mean():.3f}")
    for name, row in result[["estimate", "floor"]].to_dataframe().iterrows():
        print(f"  {name}: {resolution(row['estimate'], row['floor'])}")
    for note in result.attrs["notes"]:
        print(f"  {note}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?")
    picture = parser.parse_args().picture

    # A pilot has no targets to meet.
    trial = variance.Design((1, 2, 3, 4), (1, 2, 3), 2, None, (), variance.Truth())
    pilot = variance.decompose(variance.run(measure, trial))
    show("Pilot", pilot)

    design = variance.plan(TARGETS, pilot=pilot, probability=0.8, max_runs=120)
    confirmed = variance.confirm(variance.run(measure, design), design)
    show("Confirmation", confirmed)
    if picture:
        save(components_against_floors(confirmed), picture)
