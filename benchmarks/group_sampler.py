"""The group model's Gibbs sampler beside NumPyro's stock NUTS, on a small simulated archive.

Run: python benchmarks/group_sampler.py    (about five minutes)
"""

import jax
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS, init_to_median

import proxyrank as pr
from proxyrank.archive.base_metrics import reduce_to_base

EXPERIMENTS = 24
SIGMA = np.array([[1, 0.8, 0.4], [0.8, 1, 0.3], [0.4, 0.3, 1]])


def summary(rho):
    """From draws (chain, draw, group, candidate)."""
    draws = np.moveaxis(rho.reshape(*rho.shape[:2], -1), -1, 0)
    sd = draws.std((1, 2))
    error = sd / np.sqrt(array_stats.ess(draws))
    return pd.DataFrame({"mean": draws.mean((1, 2)), "Monte Carlo error": error, "sd": sd})


if __name__ == "__main__":
    # The first candidate is reversed in the second group. So few experiments leave that in doubt.
    rng, code = np.random.default_rng(1), np.arange(EXPERIMENTS) % 2
    omega = rng.uniform(0.2, 0.6, (EXPERIMENTS, 1, 1)) * (0.7 * np.eye(3) + 0.3)
    true = rng.multivariate_normal(np.zeros(3), SIGMA, EXPERIMENTS)
    true[code == 1, 1] *= -1
    effect = true + np.array([rng.multivariate_normal(np.zeros(3), each) for each in omega])
    estimates = pr.Archive.from_arrays(effect, omega, metrics=list("yab"), north_star="y").estimates

    gibbs = pr.models.fit_groups(estimates, code, chains=16, draws=600, rounds=1).rho
    data = pr.models.Data.of(reduce_to_base(estimates))
    groups = pr.models.groups_of(data, code)
    with jax.enable_x64(True):
        kernel = NUTS(
            lambda: pr.models.group_model(data, pr.models.Priors(), groups),
            init_strategy=init_to_median,
            max_tree_depth=7,
            target_accept_prob=0.7,
        )
        mcmc = MCMC(kernel, num_warmup=400, num_samples=4000, progress_bar=False)
        mcmc.run(jax.random.key(0))
        nuts = np.asarray(mcmc.get_samples(group_by_chain=True)["rho"])
    print(pd.concat({"Gibbs": summary(gibbs), "NUTS": summary(nuts)}, axis=1).round(3))
