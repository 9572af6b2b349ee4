"""Score the product on archives whose true effects and error correlations come from real studies.

    python benchmarks/judges/real_effects.py [ranking|intervals|prediction] [--archives N]

A population (see ../populations.py) holds one study's contrasts: their effects on every metric,
and the covariance of the metrics across their units. An archive draws contrasts from it with
replacement and adds normal sampling error, so the true correlations are the population's Pearson
correlations. Each metric takes its turn as the north star. Exits 1 when a target is missed.
"""

import argparse
import runpy
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from ranking import CLASSICAL, pair_error, to_archive
from worlds import Draw

import proxyrank as pr


@dataclass(frozen=True)
class Setting:
    experiments: int
    reliability: float  # of the north star; the median candidate's is 0.6
    size_spread: float  # standard deviation of log sampling variance


SETTINGS = {
    "noisy": Setting(262, 0.1, 1.2),
    "small": Setting(50, 0.4, 0.8),
    "clear": Setting(150, 0.7, 0.8),
}
NEW_EXPERIMENTS = 300


def draw(population: Path, setting: Setting, seed: int) -> tuple[Draw, np.ndarray]:
    """One archive, and the true effects (experiment, metric) behind it."""
    rng = np.random.default_rng(seed)
    with np.load(population) as stored:
        effect, unit = stored["effect"].astype(float), stored["unit_covariance"].astype(float)
    order = np.roll(np.arange(effect.shape[1]), -seed)
    effect, unit = effect[:, order], unit[:, order][:, :, order]
    unit = 0.9 * unit + 0.1 * unit.mean(0)  # a rare outcome can be constant in one contrast
    sd = np.sqrt(np.diag(unit.mean(0)))
    effect, unit = effect / sd, unit / np.outer(sd, sd)

    signal = effect.var(0)
    scale = np.full(len(signal), 1.5 / np.median(signal[1:]))
    scale[0] = setting.reliability / (1 - setting.reliability) / signal[0]
    effect = effect * np.sqrt(scale)

    k, spread = setting.experiments, setting.size_spread
    chosen = rng.integers(len(effect), size=k)
    omega = np.exp(spread * rng.standard_normal(k) - spread**2 / 2)[:, None, None] * unit[chosen]
    error = np.matvec(np.linalg.cholesky(omega), rng.standard_normal((k, len(signal))))
    true = effect[chosen]
    return Draw(true + error, omega, np.corrcoef(effect.T)[0, 1:], true[:, 0]), true


def ranking_row(population: Path, setting: Setting, seed: int, pairs: bool) -> dict[str, float]:
    """Shares of pairs misordered. `noiseless` sees the drawn experiments' true effects."""
    sample, true = draw(population, setting, seed)
    archive, names = to_archive(sample, pairs)
    scores = {e: pr.score(archive, e).sel(candidate=names).values for e in [*CLASSICAL, "bayes"]}
    scores["noiseless"] = np.corrcoef(true.T)[0, 1:]
    return {name: pair_error(score, sample.true_correlation) for name, score in scores.items()}


def interval_row(population: Path, setting: Setting, seed: int, pairs: bool) -> dict[str, float]:
    """The default fit's 90% intervals for rho, and how far `bayes` lies from its mean."""
    sample, _ = draw(population, setting, seed)
    archive, names = to_archive(sample, pairs)
    rho = pr.fit(archive, seed=0)["posterior"]["rho"].sel(candidate=names)
    draws = rho.transpose("chain", "draw", "candidate").values.reshape(-1, len(names))
    (lower, upper), truth = np.quantile(draws, [0.05, 0.95], axis=0), sample.true_correlation
    fast = pr.score(archive, "bayes").sel(candidate=names).values
    return {
        "covered": np.mean((lower <= truth) & (truth <= upper)),
        "width": np.mean(upper - lower),
        "squared error": np.mean((draws.mean(0) - truth) ** 2),
        "bayes gap": np.max(np.abs(fast - draws.mean(0)) / draws.std(0)),
    }


def prediction_row(population: Path, setting: Setting, seed: int, pairs: bool) -> dict[str, float]:
    """Squared errors for new experiments' true north-star effects, over those effects' variance."""
    k = setting.experiments
    sample, _ = draw(population, replace(setting, experiments=k + NEW_EXPERIMENTS), seed)
    past, _ = to_archive(
        replace(sample, effect=sample.effect[:k], covariance=sample.covariance[:k]), pairs
    )
    effect, covariance = sample.effect[k:].copy(), sample.covariance[k:].copy()
    effect[:, 0] = covariance[:, 0] = covariance[:, :, 0] = np.nan
    new, _ = to_archive(replace(sample, effect=effect, covariance=covariance), pairs)
    predicted, truth = pr.choose(past).predict(new), sample.true_north_star[k:]
    guesses = {
        "predict": predicted["mean"].values,
        "ridge": ridge(sample.effect[:k], 1 / sample.covariance[:k, 0, 0], effect[:, 1:]),
    }
    covered = (predicted["lower"].values <= truth) & (truth <= predicted["upper"].values)
    return {n: np.mean((g - truth) ** 2) / truth.var() for n, g in guesses.items()} | {
        "covered": covered.mean()
    }


def ridge(past: np.ndarray, precision: np.ndarray, new: np.ndarray) -> np.ndarray:
    """What an analyst would do: weighted ridge on the measured effects, tuned by leave-one-out."""
    weight = 1 / (1 / precision + np.median(1 / precision))
    weight, centre = weight / weight.mean(), np.average(past, axis=0, weights=weight)
    sd = past[:, 1:].std(0)
    rows = (past - centre) * np.sqrt(weight)[:, None]
    u, s, vt = np.linalg.svd(rows[:, 1:] / sd, full_matrices=False)
    along, penalties = u.T @ rows[:, 0], np.geomspace(0.1, 1e4, 30)[:, None]
    kept = s**2 / (s**2 + penalties)
    left_out = (rows[:, 0] - kept * along @ u.T) / (1 - kept @ u.T**2)
    best = np.argmin((left_out**2).sum(1))
    return centre[0] + (new - centre[1:]) / sd @ vt.T @ (kept[best] / s * along)


def grouped(rows: pd.DataFrame) -> pd.DataFrame:
    """Means by setting, by population, and over all."""
    means = [rows.groupby(level=name, sort=False).mean() for name in ("setting", "population")]
    return pd.concat([*means, rows.mean().to_frame("all").T])


def judge_ranking(means: pd.DataFrame, slack: float = 0) -> tuple[pd.DataFrame, pd.Series]:
    best = means[CLASSICAL].min(axis=1)
    table = means[["bayes", "noiseless"]].assign(
        best=means[CLASSICAL].idxmin(axis=1), its_error=best
    )
    table["ratio"] = table["bayes"] / best
    targets = [0.80 if row == "all" else 0.90 if row in SETTINGS else 1.00 for row in table.index]
    table["target"] = np.round(np.add(targets, slack), 2)
    return table, table["ratio"].round(2) <= table["target"]


def judge_intervals(means: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """`width` is over the root mean squared error; `bayes gap` is in posterior sds."""
    table = means.assign(width=means["width"] / means["squared error"] ** 0.5).drop(
        columns="squared error"
    )
    least = [0.86 if row == "all" or row in SETTINGS else 0.80 for row in table.index]
    return table, (table["covered"].round(2) >= least) & (table["width"] <= 4.5) & (
        table["bayes gap"] <= 0.5
    )


def judge_prediction(means: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    table = means.assign(ratio=means["predict"] / means["ridge"])
    table["target"] = [0.45 if row == "all" else 0.85 for row in table.index]
    return table, (table["ratio"].round(2) <= table["target"]) & table["covered"].between(
        0.85, 0.96
    )


CHECKS = {
    "ranking": (ranking_row, judge_ranking),
    "intervals": (interval_row, judge_intervals),
    "prediction": (prediction_row, judge_prediction),
}


def cases(folder: Path, seeds: range) -> Iterator[tuple[Path, str, int]]:
    for population in sorted(folder.glob("*.npz")):
        yield from ((population, setting, seed) for setting in SETTINGS for seed in seeds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", choices=list(CHECKS), default="ranking")
    parser.add_argument(
        "--archives", type=int, help="for each population and setting: 120 to rank, else 24"
    )
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--populations", type=Path, help="a folder; else the built-in studies")
    parser.add_argument("--pairs-only", action="store_true")
    args = parser.parse_args()
    if args.populations is None:
        builder = runpy.run_path(str(Path(__file__).resolve().parents[1] / "populations.py"))
        args.populations = builder["save_studies"]()
    if not any(args.populations.glob("*.npz")):
        parser.error(f"{args.populations} holds no population")
    row, judge = CHECKS[args.check]
    if args.pairs_only and judge is judge_ranking:
        judge = partial(judge, slack=0.05)
    archives = args.archives or (120 if args.check == "ranking" else 24)
    seeds = range(args.first_seed, args.first_seed + archives)
    rows = {
        (population.stem, setting, seed): row(population, SETTINGS[setting], seed, args.pairs_only)
        for population, setting, seed in cases(args.populations, seeds)
    }
    table, met = judge(grouped(pd.DataFrame(rows).T.rename_axis(["population", "setting", "seed"])))
    print(table.round(3).to_string())
    print(f"{met.sum()} of {len(met)} rows on target; all: {table.round(2).loc['all'].to_dict()}")
    return int(not met.all())


if __name__ == "__main__":
    sys.exit(main())
