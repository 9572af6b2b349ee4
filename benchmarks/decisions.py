"""Check the decisions against a known truth, and time them. All data are simulated.

python benchmarks/decisions.py [--archives 30] [--only predictions|backtests|monitoring|power|speed]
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
    truth, proxy = truth.values[:, 0], pr.choose(past, quick=True)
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


def changed(archive: pr.Archive, metric: str, by: np.ndarray) -> pr.Archive:
    effect = archive.data["effect"].copy()
    effect.loc[:, metric] += by
    return replace(archive, data=archive.data.assign(effect=effect))


def monitoring_row(world, seed):
    """A year is 104 tests. Gaming adds 2.5 true sds to the main metric, in 70% of them."""
    past, _, past_truth = sim.draw(world, seed=seed, folds=0)
    new, _, truth = sim.draw(world, 104, seed=(seed, 1), folds=0)
    proxy, domain = pr.choose(past, quick=True), past.data["domain"].values
    second = pd.Series(domain).value_counts().index[1]
    flip = -2 * past_truth.values[:, 0] * (domain == second)
    failures = pr.choose(changed(past, past.north_star, flip), quick=True).failures
    row = {
        "false failure": bool(proxy.failures),
        "reversed domain found": second in [failure.value for failure in failures],
    }
    if not proxy.established:
        return row
    main = proxy.metrics[proxy.share.argmax()]
    push = 2.5 * truth.to_pandas()[main].std() * (np.random.default_rng(seed).random(104) < 0.7)
    sound, gamed = proxy.check(new), proxy.check(changed(new, main, push).take(range(52)))
    return row | {
        "false alarm in a year": sound.attrs["status"] == "broken",
        "false drift in a year": bool(sound["drifted"].any()),
        "gaming caught in 52 tests": gamed.attrs["status"] == "broken",
        "gamed metric named": gamed.attrs["suspect"] == main,
    }


def monitoring(archives: int) -> pd.DataFrame:
    rows = {}
    for reliability in (0.104, 0.6):
        world = sim.paper_world().with_reliability(reliability)
        found = [monitoring_row(world, s) for s in progress_bar(range(archives), label="Checking")]
        rows[f"reliability {reliability}"] = pd.DataFrame(found).astype(float).mean()
    return pd.DataFrame(rows)


def power(archives: int) -> pd.DataFrame:
    """The power reached at the size given for 80%, among changes whose gain is near one sd."""
    rows, rng = {}, np.random.default_rng(0)
    paper = sim.paper_world().with_reliability(0.6)
    for name, world in {"heavy tails": paper, "Gaussian": paper.with_tail(0)}.items():
        truth = sim.draw(world, 30_000, seed=(0, 1), folds=0)[2].to_pandas()
        gains = truth.iloc[:, 0]
        gain = gains.mean() + gains.std()
        alike, reached = truth.loc[(gains - gain).abs().nsmallest(600).index], []
        for seed in progress_bar(range(archives), label=name):
            proxy = pr.choose(sim.draw(world, seed=seed, folds=0).archive, quick=True)
            if not proxy.established:  # `power` refuses it
                continue
            se = proxy.composite_error / np.sqrt(proxy.power(gain)["size"].values[0])
            true = (alike[proxy.metrics] @ proxy.weights).to_numpy()
            reached.append(np.mean(true + se * rng.standard_normal((50, len(true))) > 1.96 * se))
        rows[name] = pd.Series(reached).agg(["count", "mean", "std"])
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
        "check them": (lambda: proxy.check(new), 3),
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
    checks = {check.__name__: check for check in (predictions, backtests, monitoring, power, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archives", type=int, default=30)
    parser.add_argument("--only", choices=checks)
    args = parser.parse_args()
    warnings.simplefilter("ignore", decisions.ProxyWarning)
    for name in [args.only] if args.only else checks:
        print(checks[name](args.archives).round(3).to_string(), end="\n\n")
