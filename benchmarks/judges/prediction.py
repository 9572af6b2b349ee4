"""Score the product's predictions for new experiments whose north star is hidden.

    python benchmarks/judges/prediction.py [--archives 40]

Exits 1 unless 90% intervals cover 85% to 95% of true effects, squared error is at most 0.35 of
that from predicting the archive's mean, and shipping on the prediction's sign earns more than
shipping on the top `ols_r` candidate's or on the noisy north star's.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from ranking import to_archive
from worlds import WORLDS, World, draw

import proxyrank as pr

NEW_EXPERIMENTS = 1000


def trial(world: World, seed: int) -> dict[str, float]:
    k = world.experiments
    sample = draw(replace(world, experiments=k + NEW_EXPERIMENTS), seed)
    past, names = to_archive(
        replace(sample, effect=sample.effect[:k], covariance=sample.covariance[:k])
    )
    effect, covariance = sample.effect[k:].copy(), sample.covariance[k:].copy()
    effect[:, 0] = covariance[:, 0] = covariance[:, :, 0] = np.nan
    new, _ = to_archive(replace(sample, effect=effect, covariance=covariance))
    predicted, truth = pr.choose(past).predict(new), sample.true_north_star[k:]
    mean = predicted["mean"].values
    top = 1 + int(np.argmax(pr.score(past, "ols_r").sel(candidate=names).values))
    return {
        "covered": np.mean(
            (predicted["lower"].values <= truth) & (truth <= predicted["upper"].values)
        ),
        "error ratio": np.mean((mean - truth) ** 2)
        / np.mean((sample.effect[:k, 0].mean() - truth) ** 2),
        "return": np.mean(truth * (mean > 0)),
        "by ols_r": np.mean(truth * (effect[:, top] > 0)),
        "by north star": np.mean(truth * (sample.effect[k:, 0] > 0)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archives", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.archives)
    rows = {
        w: pd.DataFrame(trial(WORLDS[w], s) for s in seeds).mean() for w in ("paper", "click-bait")
    }
    table = pd.DataFrame(rows).T
    earns_most = table["return"] > table[["by ols_r", "by north star"]].max(axis=1)
    met = table["covered"].between(0.85, 0.95) & (table["error ratio"] <= 0.35) & earns_most
    print(table.round(3).to_string())
    print(f"{met.sum()} of {len(met)} worlds on target")
    return int(not met.all())


if __name__ == "__main__":
    sys.exit(main())
