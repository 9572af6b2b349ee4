"""Score the product's rankings against the known truth of the worlds in worlds.py.

    python benchmarks/judges/ranking.py [--archives 40] [--pairs-only] [--intervals]

Prints, per world, the share of candidate pairs that `bayes` misorders, as a ratio to the best of
the nine classical statistics (chosen per world, in hindsight). `--intervals` runs `fit` instead
and prints how often 90% intervals hold the truth, and their width over the root mean squared
error (3.3 for a calibrated normal). Exits 1 when a target is missed.
"""

import argparse
import sys
from collections.abc import Iterable

import numpy as np
import pandas as pd
from worlds import WORLDS, Draw, draw, pairs_only

import proxyrank as pr

CLASSICAL = [
    "ols_r", "ols_slope", "deming_slope", "deming_cov_slope",
    "tc_slope", "pda", "tc_rho", "re_rho", "obs_corr",
]  # fmt: skip
# Highest allowed error ratio: with the full covariance, and with 2x2 blocks only.
TARGET = dict.fromkeys(WORLDS, (0.65, 0.70)) | {
    "50 experiments": (0.75, 0.80),
    "gaussian, equal sizes": (0.80, 0.95),
}
INTERVAL_WORLDS = ["paper", "no composites", "click-bait", "reliability 0.95", "50 experiments"]
INTERVAL_LIMITS = {
    "rho covered": (0.80, 0.97),
    "rank covered": (0.84, 0.96),
    "rho width": (0.0, 4.5),
    "rank width": (0.0, 4.5),
    "pair error": (0.0, 0.20),
}


def to_archive(sample: Draw, pairs: bool = False) -> tuple[pr.Archive, list[str]]:
    names = [f"m{i:03d}" for i in range(sample.effect.shape[1])]
    covariance = pairs_only(sample.covariance) if pairs else sample.covariance
    archive = pr.Archive.from_arrays(sample.effect, covariance, metrics=names, north_star=names[0])
    return archive, names[1:]


def pair_error(score: np.ndarray, truth: np.ndarray) -> float:
    """Ties and undefined scores count as wrong."""
    i, j = np.triu_indices(len(truth), 1)
    return float(1 - np.mean((score[i] - score[j]) * (truth[i] - truth[j]) > 0))


def error_row(samples: Iterable[Draw], pairs: bool) -> dict[str, float | str]:
    rows = []
    for sample in samples:
        archive, names = to_archive(sample, pairs)
        scores = {
            e: pr.score(archive, e).sel(candidate=names).values for e in [*CLASSICAL, "bayes"]
        }
        rows.append({e: pair_error(s, sample.true_correlation) for e, s in scores.items()})
    error = pd.DataFrame(rows).mean()
    best = error[CLASSICAL].idxmin()
    return {
        "best": best,
        "its error": error[best],
        "bayes": error["bayes"],
        "ratio": error["bayes"] / error[best],
    }


def coverage_row(samples: Iterable[Draw], pairs: bool) -> dict[str, float]:
    rows = []
    for sample in samples:
        archive, names = to_archive(sample, pairs)
        rho = pr.fit(archive, seed=0)["posterior"]["rho"].sel(candidate=names)
        draws = rho.transpose("chain", "draw", "candidate").values.reshape(-1, len(names))
        mean, truth = draws.mean(0), sample.true_correlation
        row = {"pair error": pair_error(mean, truth)}
        for name, view in (("rho", np.asarray), ("rank", _ranks)):
            row[f"{name} covered"] = _covered(view(draws), view(truth))
            row[f"{name} width"] = np.diff(
                np.quantile(view(draws), [0.05, 0.95], axis=0), axis=0
            ).mean()
            row[f"{name} mse"] = np.mean((view(mean) - view(truth)) ** 2)
        rows.append(row)
    average = pd.DataFrame(rows).mean()
    for name in ("rho", "rank"):
        average[f"{name} width"] /= np.sqrt(average.pop(f"{name} mse"))
    return average.to_dict()


def _ranks(values: np.ndarray) -> np.ndarray:
    return values.argsort(-1).argsort(-1)


def _covered(draws: np.ndarray, truth: np.ndarray) -> float:
    """Share of truths inside the central 90%, with ties split evenly so that ranks count fairly."""
    below, at_most = (draws < truth).mean(0), (draws <= truth).mean(0)
    position = below + np.linspace(0, 1, 21)[:, None] * (at_most - below)
    return float(np.mean((position >= 0.05) & (position <= 0.95)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archives", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--worlds", nargs="+", choices=list(WORLDS))
    parser.add_argument("--pairs-only", action="store_true")
    parser.add_argument("--intervals", action="store_true")
    args = parser.parse_args()
    args.worlds = args.worlds or (INTERVAL_WORLDS if args.intervals else list(WORLDS))
    seeds = range(args.first_seed, args.first_seed + args.archives)
    row = coverage_row if args.intervals else error_row
    table = pd.DataFrame(
        [row((draw(WORLDS[w], s) for s in seeds), args.pairs_only) for w in args.worlds],
        index=args.worlds,
    )
    if args.intervals:
        met = table.apply(lambda column: column.between(*INTERVAL_LIMITS[column.name])).all(axis=1)
    else:
        table["target"] = [TARGET[w][args.pairs_only] for w in args.worlds]
        met = table["ratio"].round(2) <= table["target"]
    print(table.round(3).to_string())
    print(f"{met.sum()} of {len(met)} worlds on target")
    return int(not met.all())


if __name__ == "__main__":
    sys.exit(main())
