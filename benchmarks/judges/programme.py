"""Score `Proxy.check`, `rank(by=)` and `plan` on simulated programmes with a known truth.

    python benchmarks/judges/programme.py [monitor|domains|plan] [--archives 100]

Exits 1 when a target is missed.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from worlds import World, normal_rows, structure

import proxyrank as pr

WORLD = World(candidates=8, base_metrics=8, reliability=0.5, size_spread=0.8, tail_df=6.0)
METRICS = ["north_star", *(f"m{j}" for j in range(1, 9))]
DOMAINS = np.array(["checkout", "search", "email", "promotions"])


def simulate(world: World, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """True effects, sampling errors, their covariances, and the true effects' covariance."""
    sigma, omega, _ = structure(world, rng)
    noise = np.exp(world.size_spread * rng.standard_normal(count) - world.size_spread**2 / 2)
    scale = (world.tail_df - 2) / rng.chisquare(world.tail_df, count)
    return (
        normal_rows(sigma, scale, rng),
        normal_rows(omega, noise, rng),
        noise[:, None, None] * omega,
        sigma,
    )


def archive(effect: np.ndarray, omegas: np.ndarray, rows: slice | np.ndarray) -> pr.Archive:
    """Two experiments a week, in the four domains by turns."""
    k = np.arange(len(effect))[rows]
    attributes = {"date": np.datetime64("2024-01-01") + 7 * (k // 2), "domain": DOMAINS[k % 4]}
    return pr.Archive.from_arrays(
        effect[rows], omegas[rows], metrics=METRICS, north_star=METRICS[0],
        experiments=[f"e{i}" for i in k], attributes=attributes,
    )  # fmt: skip


def monitor(seed: int) -> dict[str, float]:
    """Choose on 200 experiments, then check every four weeks for a year.

    When gamed, most new experiments push the proxy's main metric up, and nothing else.
    """
    rng = np.random.default_rng(seed)
    true, error, omegas, sigma = simulate(WORLD, 304, rng)
    proxy = pr.choose(archive(true + error, omegas, slice(200)))
    sd = pd.Series(np.sqrt(np.diag(sigma)), METRICS)
    target = (proxy.weights * sd).idxmax()
    gamed = true.copy()
    gamed[200:, METRICS.index(target)] += 2.5 * sd[target] * (rng.random(104) < 0.7)

    def alarm(effect: np.ndarray, last: int) -> dict | None:
        looks = (
            proxy.check(archive(effect, omegas, slice(200, n))).attrs
            for n in range(208, last + 1, 8)
        )
        return next((found for found in looks if found["status"] == "broken"), None)

    caught = alarm(gamed + error, 256)
    return {
        "false alarm in a year": alarm(true + error, 304) is not None,
        "gaming caught in 28 weeks": caught is not None,
        "right metric named": np.nan if caught is None else caught["suspect"] == target,
    }


def domains(seed: int) -> dict[str, float]:
    """240 experiments. In the second archive, the best candidate works backwards in one domain."""
    true, error, omegas, sigma = simulate(WORLD, 240, np.random.default_rng(seed))
    rho = sigma[0, 1:] / np.sqrt(sigma[0, 0] * np.diag(sigma)[1:])
    best, row = rho.argmax(), {}
    for case, sign in (("alike", 1), ("reversed", -1)):
        effect, truth = true.copy(), np.tile(rho, (4, 1))
        effect[3::4, 1 + best] *= sign
        truth[3, best] *= sign
        effect += error
        whole = archive(effect, omegas, slice(None))
        found = (
            pr.rank(whole, by="domain")
            .sel(domain=DOMAINS, candidate=METRICS[1:])
            .transpose("domain", ...)
        )
        if sign == 1:
            plain = pr.score(whole, "bayes").values
            row["false difference"] = bool(found["differs"].any())
        else:
            plain = np.array(
                [pr.score(archive(effect, omegas, slice(d, None, 4)), "bayes") for d in range(4)]
            )
            row["reversal found"] = bool(found["differs"][3, best])
        row[f"{case} error"] = np.mean((found["score"].values - truth) ** 2)
        row[f"{case} plain"] = np.mean((plain - truth) ** 2)
        row[f"{case} covered"] = np.mean(
            (found["lower"].values <= truth) & (truth <= found["upper"].values)
        )
    return row


def plan(seed: int) -> dict[str, float]:
    """Forecast from 40 experiments whether 100 more will give a ranking, then run them."""
    world = replace(WORLD, reliability=[1e-9, 0.05, 0.15, 0.4][seed % 4])
    true, error, omegas, _ = simulate(world, 140, np.random.default_rng(seed))
    forecast = pr.plan(archive(true + error, omegas, slice(40)), more=[100])["p_can_rank"].item()
    happened = bool(pr.rank(archive(true + error, omegas, slice(None)), "bayes")["can_rank"])
    return {"forecast": forecast, "happened": happened, "brier": (forecast - happened) ** 2}


def judge_monitor(m: pd.Series) -> dict[str, bool]:
    return {
        "false alarms at most 0.07": m["false alarm in a year"] <= 0.07,
        "caught at least 0.85": m["gaming caught in 28 weeks"] >= 0.85,
        "named at least 0.85": m["right metric named"] >= 0.85,
    }


def judge_domains(m: pd.Series) -> dict[str, bool]:
    return {
        "false differences at most 0.10": m["false difference"] <= 0.10,
        "reversals found at least 0.85": m["reversal found"] >= 0.85,
        "alike: squared error at most 1.4 of one pooled fit's": m["alike error"]
        <= 1.4 * m["alike plain"],
        "reversed: at most 0.55 of separate fits'": m["reversed error"]
        <= 0.55 * m["reversed plain"],
        "intervals cover at least 0.85": min(m["alike covered"], m["reversed covered"]) >= 0.85,
    }


def judge_plan(m: pd.Series) -> dict[str, bool]:
    constant = m["happened"] * (1 - m["happened"])
    return {
        "mean forecast within 0.12 of what happened": abs(m["forecast"] - m["happened"]) <= 0.12,
        "Brier score at most 0.65 of the best constant's": m["brier"] <= 0.65 * constant,
    }


CHECKS = {
    "monitor": (monitor, judge_monitor),
    "domains": (domains, judge_domains),
    "plan": (plan, judge_plan),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=list(CHECKS))
    parser.add_argument("--archives", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    row, judge = CHECKS[args.check]
    seeds = range(args.first_seed, args.first_seed + args.archives)
    means = pd.DataFrame(map(row, seeds)).astype(float).mean()
    missed = [what for what, held in judge(means).items() if not held]
    print(f"missed: {'; '.join(missed)}" if missed else "on target", means.round(3).to_dict())
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
