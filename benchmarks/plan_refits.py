"""Hold `plan`'s forecast against real refits.

    python benchmarks/plan_refits.py [--futures 40]

For each simulated archive and lever, a draw from the posterior is the truth, new experiments are
simulated from it, and the model is fitted again to the old and the new together.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import proxyrank as pr
from proxyrank.archive import Estimates
from proxyrank.planning import LEVERS
from proxyrank.planning.no_link import link_weights

SIZE = 50
# The north star's reliability, the lever, and the number of further experiments.
CASES = [
    (0.03, "more", 400),
    (0.1, "more", 100),
    (0.1, "larger", 100),
    (0.1, "quieter", 50),
    (0.2, "more", 50),
    (0.2, "more", 200),
]


def refit(archive, draws, at, lever, more, rng):
    """Whether one simulated future ranks, and the loss in ρ from its leader."""
    old, df = archive.estimates, draws.tail_df[at]
    scales = df / rng.chisquare(df, SIZE + more)
    world = replace(
        pr.sim.World.of_errors(archive),
        mean=draws.mean[at],
        effect_covariance=draws.scale_matrix[at],
        scales=scales[SIZE:],
    )
    effect, omega = old.effect, old.covariance
    later = omega / 2 if lever == "larger" else omega
    if lever == "quieter":  # past errors shrink too, so draw them given the past readings
        sd = np.r_[0.5**0.5, np.ones(effect.shape[1] - 1)]
        effect = effect - (1 - sd) * past_errors(old, world, df, rng)
        omega = later = omega * np.outer(sd, sd)
    world = replace(world, templates=Estimates.from_covariance(effect, later))
    new = pr.sim.draw_estimates(world, more, [int(rng.integers(2**31))])[0]
    both = Estimates.from_covariance(np.r_[effect, new.effect], np.r_[omega, new.covariance])
    found = pr.models.true_effects(both, draws=300)
    leader = pr.models.correlations(found.covariance, found.weights).mean(0).argmax()
    rho = world.rho.values
    return found.verdict["can_rank"], rho.max() - rho[leader]


def past_errors(old, world, df, rng):
    """A draw of the sampling errors given the readings, by Gibbs sampling with the λ_k."""
    sigma, deviation, scale = world.effect_covariance, old.effect - world.mean, np.ones(SIZE)
    for _ in range(20):
        z = rng.standard_normal((2, *deviation.shape))
        true = np.sqrt(scale)[:, None] * z[0] @ np.linalg.cholesky(sigma).T
        gap = deviation - true - np.matvec(np.linalg.cholesky(old.covariance), z[1])
        signal = scale[:, None, None] * sigma
        true += np.matvec(signal @ np.linalg.inv(signal + old.covariance), gap)
        squares = np.vecdot(true @ np.linalg.inv(sigma), true)
        scale = (df + squares) / rng.chisquare(df + len(sigma), SIZE)
    return deviation - true


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--futures", type=int, default=40)
futures, rows = parser.parse_args().futures, []
warnings.simplefilter("ignore", pr.models.ConvergenceWarning)
for seed, (reliability, lever, more) in enumerate(CASES):
    paper = pr.sim.paper_world().with_reliability(reliability)
    given = pr.sim.draw_estimates(paper, SIZE, [seed])[0]
    archive = pr.Archive.from_arrays(
        given.effect[:, :7],
        given.covariance[:, :7, :7],
        metrics=paper.metrics[:7],
        north_star=paper.metrics[0],
    )
    posterior, rng = pr.fit(archive), np.random.default_rng(seed)
    plan = pr.plan(archive, [more], posterior=posterior, no_link=0)
    draws = pr.models.true_effects_of(archive, posterior)
    linked = link_weights(draws.scale_matrix / given.variance[:, 0].mean(), pr.models.Priors())
    picked = rng.choice(len(linked), futures, p=linked / linked.sum())
    ranks, losses = np.array([refit(archive, draws, at, lever, more, rng) for at in picked]).T
    row = {"reliability": reliability, "lever": lever, "more": more}
    for name, values in {"p_can_rank": ranks, "expected_loss": losses}.items():
        row[name] = plan[name + LEVERS[lever]].item()
        row[f"{name}, refitted"] = f"{values.mean():.3f} ± {values.std() / futures**0.5:.3f}"
    rows.append(row)
print(pd.DataFrame(rows).round(3).to_string(index=False))
