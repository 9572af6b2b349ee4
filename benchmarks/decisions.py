"""Check predictions and backtests against a known truth, and time them. All data are simulated.

python benchmarks/decisions.py [--archives 30] [--only predictions|backtests|speed]
"""

import argparse
import timeit
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import proxyrank as pr
from proxyrank import decisions, sim
from proxyrank.progress import progress_bar

NEW_EXPERIMENTS = 524


def reduced(archive: pr.Archive, level: str) -> pr.Archive:
    if level == "full":
        return archive
    return pr.Archive.from_arrays(
        archive.effect,
        archive.north_star_covariance if level == "pairs" else None,
        variance=archive.variance,
        metrics=archive.effect["metric"].values,
        north_star=archive.north_star,
    )


def prediction_row(world, seed, size=None, level="full", reading=False):
    past = reduced(sim.draw(world, size, seed=seed, folds=0).archive, level)
    new, _, truth = sim.draw(world, NEW_EXPERIMENTS, seed=(seed, 1), folds=0)
    truth, proxy = truth.values[:, 0], pr.choose(past)
    found = proxy.predict(reduced(new, level), use_north_star=reading)
    baseline = np.mean((past.estimates.effect[:, 0].mean() - truth) ** 2)
    return {
        "covered": np.mean((found["lower"].values <= truth) & (truth <= found["upper"].values)),
        "error ratio": np.mean((found["mean"].values - truth) ** 2) / baseline,
        "established": proxy.established,
    }


def predictions(archives: int) -> pd.DataFrame:
    paper = sim.paper_world()
    cases = {
        "paper": (paper, {}),
        "with a north-star reading": (paper, {"reading": True}),
        "pairs only": (paper, {"level": "pairs"}),
        "variances only": (paper, {"level": "variances"}),
        "variances only, with a reading": (paper, {"level": "variances", "reading": True}),
        "50 experiments": (paper, {"size": 50}),
        "reliability 0.6": (paper.with_reliability(0.6), {}),
        "reliability 0.95": (paper.with_reliability(0.95), {}),
        "Gaussian effects": (paper.with_tail(0), {}),
    }
    rows = {
        name: pd.DataFrame(prediction_row(world, s, **options) for s in range(archives)).mean()
        for name, (world, options) in progress_bar(cases.items(), label="Predicting")
    }
    return pd.DataFrame(rows).T


def backtests(archives: int) -> pd.DataFrame:
    """With no true effects every rule earns nothing, however much error the metrics share."""
    world, rows = sim.paper_world().without_effects(), {}
    for name, folds in {"real folds": 2, "synthetic folds": 0}.items():
        found = pd.concat(
            decisions.backtest(sim.draw(world, seed=s, folds=folds).archive, splits=5).to_pandas()
            for s in progress_bar(range(archives), label=name)
        ).query("ships > 0")
        for figure, kept in {"total_return": found, "gap": found.drop("prediction")}.items():
            lower, upper = kept[f"{figure}_lower"], kept[f"{figure}_upper"]
            rows[name, figure] = {
                "intervals that hold zero": np.mean((lower <= 0) & (upper >= 0)),
                "that claim a gain": np.mean(lower > 0),
            }
    return pd.DataFrame(rows).T


def speed(archives: int) -> pd.DataFrame:
    world = sim.paper_world()
    archive, new = sim.draw(world).archive, sim.draw(world, 1000, seed=1).archive
    base = replace(archive, data=archive.data.drop_vars(["weights", "composite"]))
    every, proxy = base.with_composites(decisions.equal_weight_composites(base)), pr.choose(archive)
    tasks = {
        "bayes, 69 candidates": (lambda: pr.score(archive, "bayes"), 15),
        f"bayes, {len(every.composites):,} composites": (lambda: pr.score(every, "bayes"), 15),
        "choose": (lambda: pr.choose(archive), 3),
        "predict 1,000 experiments": (lambda: proxy.predict(new), 3),
        "backtest": (lambda: decisions.backtest(archive), 1),
        "rank_composites": (lambda: decisions.rank_composites(archive), 1),
        "the same by ols_r": (
            lambda: decisions.rank_composites(archive, directionality="ols_r"),
            1,
        ),
    }
    seconds = pd.Series(
        {k: min(timeit.repeat(f, number=1, repeat=n)) for k, (f, n) in tasks.items()}
    )
    return pd.DataFrame({"seconds": seconds, "ratio to the first": seconds / seconds.iloc[0]})


if __name__ == "__main__":
    checks = {check.__name__: check for check in (predictions, backtests, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archives", type=int, default=30)
    parser.add_argument("--only", choices=checks)
    args = parser.parse_args()
    warnings.simplefilter("ignore", decisions.ProxyWarning)
    for name in [args.only] if args.only else checks:
        print(checks[name](args.archives).round(3).to_string(), end="\n\n")
