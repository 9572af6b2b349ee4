"""Do intervals for ρ keep their coverage when several arms share a control?

    python benchmarks/shared_control.py [ARCHIVES] [MODEL]

Simulated archives have 96 comparisons and 10 candidates. With equal arms, comparisons that share a
control have sampling errors that correlate by one half. The archive names each comparison's parent
test and its control's share of the error, from which the model allows for that. Every layout has
the same true effects and random numbers, so the change in coverage is a paired difference.
"""

import sys

import numpy as np

import proxyrank as pr
from proxyrank.progress import progress_bar

COMPARISONS, CANDIDATES = 96, 10
RELIABILITY = np.r_[0.3, np.linspace(0.4, 0.9, CANDIDATES)]  # the north star's comes first
entry = np.arange(COMPARISONS)
LAYOUTS = {
    "no shared controls": entry,
    "38% of entries in twos and threes": np.r_[entry[:24] // 2, 24 + entry[:12] // 3, entry[36:]],
    "all in threes": entry // 3,
}


def one_factor(rng):
    loading = np.r_[0.9, rng.uniform(-0.2, 0.9, CANDIDATES)]
    return np.outer(loading, loading) + np.diag(1 - loading**2)


def covered(seed, model):
    """For each layout, the share of 90% intervals that hold the truth."""
    rng = np.random.default_rng(seed)
    rho, omega = one_factor(rng), one_factor(rng)
    sd = np.sqrt(RELIABILITY / (1 - RELIABILITY))
    true, treatment, control = (
        rng.multivariate_normal(np.zeros(len(sd)), covariance, COMPARISONS)
        for covariance in (rho * np.outer(sd, sd), omega / 2, omega / 2)
    )
    for parent in LAYOUTS.values():
        archive = pr.Archive.from_arrays(
            true + treatment - control[parent],
            np.broadcast_to(omega, (COMPARISONS, *omega.shape)),
            metrics=[f"m{m}" for m in range(len(sd))],
            north_star="m0",
            attributes={"parent": parent.astype(str), "control_share": np.full(COMPARISONS, 0.5)},
        )
        draws = pr.fit(archive, model, seed=seed, draws=300, progress=False)["posterior"]["rho"]
        lower, upper = draws.quantile([0.05, 0.95], ["chain", "draw"]).values
        yield np.mean((lower < rho[0, 1:]) & (rho[0, 1:] < upper))


archives = int(sys.argv[1]) if len(sys.argv) > 1 else 100
model = sys.argv[2] if len(sys.argv) > 2 else "auto"
shares = np.array(
    [list(covered(seed, model)) for seed in progress_bar(range(archives), label="Fits")]
)
for name, share in zip(LAYOUTS, shares.T, strict=True):
    change = share - shares[:, 0]
    print(
        f"{name:34} {share.mean():.3f} ± {share.std(ddof=1) / archives**0.5:.3f}, "
        f"change {change.mean():+.3f} ± {change.std(ddof=1) / archives**0.5:.3f}"
    )
