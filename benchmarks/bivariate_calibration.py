"""Simulation-based calibration of `bivariate` (Talts et al. 2018).

    python benchmarks/bivariate_calibration.py [--replicates 1000] [--seed 0]

Parameters come from the prior and effects from the model, by code that shares nothing with it. If
the sampler is right, each truth's rank among its posterior draws is uniform. `fit` scales its
priors by the data, so this starts one step later, from effects that are already in spreads.
Exits 1 if uniformity is rejected at 1%, after allowing for the number of tests.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy import stats

from proxyrank.archive import Pairs
from proxyrank.models import Priors, Sampler
from proxyrank.models.bivariate.groups import draw
from proxyrank.models.bivariate.likelihood import Data

BATCH, EXPERIMENTS, KEPT, BINS = 100, 40, 199, 20
PRIORS = Priors()

# The north star's typical sampling variance, and whether the sampling covariance is known.
CASES = {
    "precise north star": (0.1, True),
    "noisy north star": (6.0, True),
    "variances only": (1.0, False),
}


def simulate(rng, noise, known):
    """A batch of independent replicates, one to a candidate."""
    truth = {
        "mean": rng.normal(0, PRIORS.mean_scale, BATCH),
        "north_star_mean": rng.normal(0, PRIORS.mean_scale, BATCH),
        "sd": np.abs(rng.normal(0, PRIORS.sd_scale, BATCH)),
        "north_star_sd": np.abs(rng.normal(0, PRIORS.sd_scale, BATCH)),
        "rho": 2 * rng.beta(*2 * [PRIORS.rho_concentration], BATCH) - 1,
        "error_correlation": 2 * rng.beta(*2 * [PRIORS.error_concentration], BATCH) - 1,
    }
    mean_x, mean_y, sd_x, sd_y, rho, r = (values[:, None] for values in truth.values())
    size = rng.lognormal(0, 1, (BATCH, EXPERIMENTS))
    vx, vy = 0.3 * size, noise * size * rng.lognormal(0, 0.3, size.shape)
    a, b, e, f = rng.standard_normal((4, *size.shape))
    x = mean_x + sd_x * a + np.sqrt(vx) * e
    y = mean_y + sd_y * (rho * a + np.sqrt(1 - rho**2) * b)
    y += np.sqrt(vy) * (r * e + np.sqrt(1 - r**2) * f)
    c = r * np.sqrt(vx * vy) if known else np.full(size.shape, np.nan)
    gap = np.where(rng.random(size.shape) < 0.1, np.nan, 0)
    return truth, Data.of(Pairs(*(values + gap for values in (x, y, vx, vy, c))))


def ranks_of_truth(rng, noise, known):
    truth, data = simulate(rng, noise, known)
    draws = draw(data, PRIORS, Sampler(seed=int(rng.integers(2**31)), draws=500, rounds=1))
    thinned = np.linspace(0, 1999, KEPT).astype(int)
    ranks = {
        name: (draws.sites[name].reshape(-1, BATCH)[thinned] < value).sum(0)
        for name, value in truth.items()
        if name in draws.sites
    }
    return pd.DataFrame(ranks), draws.stats["diverging"].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, rows = np.random.default_rng(options.seed), {}
    for case, design in CASES.items():
        batches = [ranks_of_truth(rng, *design) for _ in range(options.replicates // BATCH)]
        tables, diverged = zip(*batches, strict=True)
        for name, ranks in pd.concat(tables).items():
            counts = np.bincount(ranks * BINS // (KEPT + 1), minlength=BINS)
            rows[case, name] = {
                "p of uniform ranks": stats.chisquare(counts).pvalue,
                "90% interval covers": counts[1:-1].sum() / counts.sum(),
                "share diverged": np.mean(diverged),
            }
    table = pd.DataFrame(rows).T
    print(table.round(4).to_string())
    return int(table["p of uniform ranks"].min() < 0.01 / len(table))


if __name__ == "__main__":
    sys.exit(main())
