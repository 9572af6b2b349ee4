"""Add a covariate to the default model, and rank and score the result like any other.

    python examples/own_model.py

In this simulated archive, tests in the sale season lift every metric, clicks too. Without the
covariate, that makes clicks look like a proxy of profit.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

import proxyrank as pr

EXPERIMENTS, RHO = 60, np.array([0.8, 0.0])
rng = np.random.default_rng(0)
sale = np.arange(EXPERIMENTS) % 2
sigma = np.array([[1, *RHO], [RHO[0], 1, 0], [RHO[1], 0, 1]])
omega = np.broadcast_to(0.2 * np.eye(3), (EXPERIMENTS, 3, 3))
effect = 3 * sale[:, None] + rng.multivariate_normal(np.zeros(3), sigma + omega[0], EXPERIMENTS)
archive = pr.Archive.from_arrays(
    effect, omega, metrics=["profit", "orders", "clicks"], north_star="profit"
)


def with_season(data, priors):
    """ρ among tests of the same season."""
    lift = numpyro.sample("lift", dist.Normal(0, 10).expand(data.effect.shape[1:]))
    adjusted = data.effect - sale[:, None] * lift
    pr.models.default_model(data._replace(effect=adjusted), priors)


if __name__ == "__main__":
    for name, model in {"default": "auto", "with the season": with_season}.items():
        ranking = pr.rank(pr.fit(archive, model=model, chains=2))
        print(name, ranking.to_pandas()[["score", "lower", "upper", "rank"]].round(2), sep="\n")
        losses = pr.ranking.ranking_losses(ranking["score"], ranking["score"].copy(data=RHO), top=1)
        print(f"Root mean squared error: {float(losses['rmse']):.2f}\n")
