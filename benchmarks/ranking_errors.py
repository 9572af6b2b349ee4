"""The share of candidate pairs that each estimator misorders, in simulated worlds.

    python benchmarks/ranking_errors.py [--archives 40] [--judges] [--bivariate]

The worlds are those of `awkward_worlds.py`, or with `--judges` those of `judges/worlds.py`.
Ratios are to the best classical estimator, chosen for each world in hindsight.
"""

import argparse
from dataclasses import astuple
from functools import partial

import awkward_worlds
import numpy as np
import pandas as pd
from judges.worlds import WORLDS, draw

import proxyrank as pr
from proxyrank.progress import progress_bar
from proxyrank.ranking.losses import pair_accuracy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--archives", type=int, default=40)
parser.add_argument("--first-seed", type=int, default=0)
parser.add_argument("--judges", action="store_true", help="use the judges' worlds")
parser.add_argument("--worlds", nargs="+", help="only these")
parser.add_argument("--bivariate", action="store_true", help="add that model's posterior mean")
args = parser.parse_args()


def draws():
    """By world, a function from a seed to effects, their covariances and the true ρ."""
    if not args.judges:
        return {name: partial(awkward_worlds.draw, w) for name, w in awkward_worlds.WORLDS.items()}
    return {name: lambda seed, w=w: astuple(draw(w, seed))[:3] for name, w in WORLDS.items()}


def errors(effect, covariance, truth):
    names = [f"m{m}" for m in range(effect.shape[1])]
    build = partial(pr.Archive.from_arrays, effect, metrics=names, north_star=names[0])
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    full, pairs = build(covariance), build(covariance[:, 0], variance=variance)
    scores = dict(pr.score(pairs, pr.ranking.CLASSICAL).to_pandas().iterrows())
    scores["full"], scores["pairs"] = pr.score(full, "bayes"), pr.score(pairs, "bayes")
    scores["variances"] = pr.score(build(variance=variance), "bayes")
    if args.bivariate:
        rho = pr.fit(pairs, "bivariate", draws=250, progress=False)["posterior"]["rho"]
        scores["bivariate"] = rho.mean(("chain", "draw"))
    return {name: 1 - pair_accuracy(np.asarray(score), truth) for name, score in scores.items()}


rows = {}
every = draws()
for world in progress_bar(args.worlds or list(every), label="Worlds"):
    seeds = range(args.first_seed, args.first_seed + args.archives)
    error = pd.DataFrame(errors(*every[world](seed)) for seed in seeds).mean()
    classical = error[list(pr.ranking.CLASSICAL)]
    ratios = error.drop(classical.index) / classical.min()
    rows[world] = {"ols_r": error["ols_r"], "best": classical.idxmin(), "its": classical.min()}
    rows[world] |= ratios.to_dict()
print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())
