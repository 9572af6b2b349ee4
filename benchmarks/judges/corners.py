"""Corners where a posterior is easily too sure of itself. All are simulated.

    python benchmarks/judges/corners.py [--archives 60]

`claims` is the share of archives with no true effects that are said to rank. `covered` is the share
of 90% intervals that hold rho. `bayes gap` is the mean distance from `bayes` to the posterior mean,
in posterior standard deviations. Exits 1 when a target is missed.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
from worlds import World, draw, normal_rows

import proxyrank as pr

LIMITS = {"claims": (0, 0.05), "covered": (0.82, 1), "bayes gap": (0, 0.5)}


def no_effects(rng, tests, arms, units, correlation=0.8, skewed=False, clusters=None):
    """Rows of A/A tests, in which two metrics move together across units."""
    index = pd.MultiIndex.from_product(
        [range(tests), range(arms), range(units)], names=["experiment", "arm", "unit"]
    )
    rows = index.to_frame(index=False).assign(unit=range(len(index)))
    sigma = np.array([[1, correlation], [correlation, 1]])
    values = normal_rows(sigma, np.ones(len(rows)), rng)
    options = {"unit": "unit"}
    if clusters:
        rows["store"] = rows["unit"] // (units // clusters)
        values += normal_rows(sigma, np.ones(rows["store"].nunique()), rng)[rows["store"]]
        options["cluster"] = "store"
    rows[["profit", "clicks"]] = np.exp(1.5 * values) if skewed else values
    try:
        archive = pr.summarize(rows, control="0", north_star="profit", **options)
    except pr.InputError:
        return {"claims": np.nan}  # refusing is no answer, and misses the target
    return {"claims": bool(pr.rank(archive, "bayes")["can_rank"])}


def fitted(effect, truth, **errors):
    names = [f"m{j}" for j in range(effect.shape[1])]
    archive = pr.Archive.from_arrays(effect, **errors, metrics=names, north_star=names[0])
    draws = (
        pr.fit(archive, seed=0)["posterior"]["rho"]
        .stack(s=["chain", "draw"])
        .transpose("s", ...)
        .values
    )
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    gap = np.abs(pr.score(archive, "bayes").values - draws.mean(0)) / draws.std(0)
    return {"covered": np.mean((lower <= truth) & (truth <= upper)), "bayes gap": gap.mean()}


def one_candidate(rng, rho, experiments, noise, error_correlation, measured=None):
    """With `measured`, only so many experiments have the candidate, and covariances are unknown."""
    sigma, omega = (np.array([[1, r], [r, 1]]) for r in (rho, error_correlation))
    size = noise * np.exp(0.8 * rng.standard_normal(experiments))
    effect = normal_rows(sigma, np.ones(experiments), rng) + normal_rows(omega, size, rng)
    if measured is None:
        return fitted(effect, rho, covariance=size[:, None, None] * omega)
    effect[measured:, 1] = np.nan
    return fitted(effect, rho, variance=np.where(np.isnan(effect), np.nan, size[:, None]))


def more_metrics_than_experiments(rng):
    sample = draw(
        World(experiments=30, candidates=36, base_metrics=36, reliability=0.6), rng.integers(2**31)
    )
    return fitted(sample.effect, sample.true_correlation, covariance=sample.covariance)


CORNERS = {
    "4 units an arm": partial(no_effects, tests=60, arms=2, units=4),
    "5 clusters an arm": partial(no_effects, tests=60, arms=2, units=50, clusters=5),
    "skewed, 40 units an arm": partial(no_effects, tests=100, arms=2, units=40, skewed=True),
    "10 arms on each control": partial(no_effects, tests=8, arms=11, units=100),
    "a lone candidate at 0.98": partial(
        one_candidate, rho=0.98, experiments=100, noise=0.1, error_correlation=0.2
    ),
    "variances only, sparse": partial(
        one_candidate, rho=0.7, experiments=400, noise=1.0, error_correlation=0.6, measured=80
    ),
    "more metrics than experiments": more_metrics_than_experiments,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archives", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--corners", nargs="+", choices=list(CORNERS), default=list(CORNERS))
    args = parser.parse_args()
    seeds, missed = range(args.first_seed, args.first_seed + args.archives), []
    for name in args.corners:
        means = (
            pd.DataFrame(CORNERS[name](np.random.default_rng(s)) for s in seeds)
            .astype(float)
            .mean(skipna=False)
        )
        print(name, means.round(2).to_dict(), flush=True)
        missed += [
            f"{name}: {k} {v:.2f}"
            for k, v in means.round(2).items()
            if not LIMITS[k][0] <= v <= LIMITS[k][1]
        ]
    print("missed: " + "; ".join(missed) if missed else "on target")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
