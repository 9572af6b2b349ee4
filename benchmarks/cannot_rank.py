"""How often the rule says that an archive cannot rank its candidates.

    python benchmarks/cannot_rank.py [--archives 100] [--ist ist.csv]

The first worlds are simulated. With `--ist`, arms are shuffled within the hospitals of the
International Stroke Trial, which leaves its real noise and no true effects.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from judges.worlds import WORLDS, draw

import proxyrank as pr
from proxyrank.archive import Estimates
from proxyrank.progress import progress_bar

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--archives", type=int, default=100)
parser.add_argument("--ist")
args = parser.parse_args()


def simulated(world, *, north_star=True, candidates=True):
    def archive(seed):
        sample = draw(world if north_star else replace(world, reliability=1e-12), seed)
        effect, rng = sample.effect, np.random.default_rng(seed)
        if not candidates:
            values, vectors = np.linalg.eigh(sample.covariance)
            sd = np.sqrt(np.where(values > 1e-9 * values[:, -1:], values, 0))
            effect = np.matvec(vectors, sd * rng.standard_normal(effect.shape))
        return Estimates.from_covariance(effect, sample.covariance)

    return archive


def shuffled(seed):
    rng = np.random.default_rng(seed)
    arms = patients.groupby("HOSPNUM")["aspirin"].transform(rng.permutation)
    return pr.summarize(
        patients.assign(aspirin=arms),
        experiment="HOSPNUM",
        arm="aspirin",
        control=0,
        north_star="alive_indep_6m",
        metrics=list(patients.loc[:, "no_ID14":].columns.drop("alive_indep_6m", errors="ignore")),
    ).estimates


paper, equal = WORLDS["paper"], WORLDS["gaussian, equal sizes"]
cases = {
    "paper": simulated(paper),
    "50 experiments": simulated(WORLDS["50 experiments"]),
    "no north-star effects": simulated(paper, north_star=False),
    "the same, equal sizes": simulated(equal, north_star=False),
    "no true effects at all": simulated(paper, north_star=False, candidates=False),
}
if args.ist:
    patients = pd.read_csv(args.ist)
    cases["IST, arms shuffled"] = shuffled

for name, archive in cases.items():
    able = []
    for seed in progress_bar(range(args.archives), label=name):
        full = archive(seed)
        pairs = Estimates(full.effect, full.variance, full.north_star_covariance)
        able.append([pr.models.verdict(level)["can_rank"] for level in (full, pairs)])
    print("{:24} cannot rank: full {:.0%}, pairs {:.0%}".format(name, *1 - np.mean(able, 0)))
