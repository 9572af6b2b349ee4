"""From estimates to draws of `bivariate`, and back to the metrics' own units."""

from collections.abc import Callable, Mapping

import numpy as np

from proxyrank.archive import MIN_EXPERIMENTS, Array, Estimates, Pairs, mean_of_known
from proxyrank.models.bivariate.groups import draw, floors
from proxyrank.models.bivariate.likelihood import Data, Moments, total_covariance
from proxyrank.models.bivariate.model import model
from proxyrank.models.posterior import DRAW, Fitted, Variables
from proxyrank.models.priors import Priors
from proxyrank.models.sampler import Sampler
from proxyrank.models.sampling import sample_prior

PARAMETERS = ("mean", "north_star_mean", "sd", "north_star_sd", "rho", "error_correlation")

# A sampling-error correlation of ±1, which tiny arms can show, would make the likelihood unbounded.
SINGULAR, IN_ITS_PLACE = 0.9999, 0.99


def fit(estimates: Estimates, priors: Priors, sampler: Sampler) -> Fitted:
    """Sample every candidate's posterior, on effects centred and in spreads."""
    x, y, vx, vy, c = estimates.pairs(standardized=False)
    scored = np.where(np.isfinite(x).sum(-1) >= MIN_EXPERIMENTS, 1, np.nan)
    (cx, sx), (cy, sy) = _centre_and_spread(x, vx), _centre_and_spread(y, vy)
    singular = np.abs(c) > SINGULAR * np.sqrt(vx) * np.sqrt(vy)
    c = np.where(singular, IN_ITS_PLACE * c, c)
    data = Data.of(Pairs((x - cx) / sx, (y - cy) / sy, vx / sx**2, vy / sy**2, c / sx / sy))
    draws = draw(data, priors, sampler)

    def in_own_units(sites: Mapping[str, Array]) -> Variables:
        values = {name: sites[name] for name in PARAMETERS if name in sites}
        for prefix, centre, spread in (("", cx, sx), ("north_star_", cy, sy)):
            values[f"{prefix}mean"] = centre.T + spread.T * sites[f"{prefix}mean"]
            values[f"{prefix}sd"] = spread.T * sites[f"{prefix}sd"]
        return {name: ((*DRAW, "candidate"), scored * v) for name, v in values.items()}

    def pointwise(function: Callable[[Array, Array], Array]) -> Variables:
        """A function of the mean and standard deviation of y_k given x_k, in every draw."""
        sites = [draws.sites[name] for name in PARAMETERS if name in draws.sites]
        values = np.empty((*sites[0].shape[:2], *y.T.shape), np.float32)
        for index in np.ndindex(values.shape[:2]):
            m = Moments.of(*(site[index] for site in sites))
            xx, yy, xy = (entry[:, : y.shape[1]] for entry in total_covariance(m, data))
            mean = m.mean_y + xy / xx * ((x - cx) / sx - m.mean_x)
            values[index] = scored * function(cy + sy * mean, sy * np.sqrt(yy - xy**2 / xx)).T
        return {"north_star": ((*DRAW, "experiment", "candidate"), values)}

    def log_density(mean: Array, sd: Array) -> Array:
        return -0.5 * ((y - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)

    notes = {
        "Where the archive lacks a sampling covariance with the north star, it is carried as "
        "uncertainty, and the result rests on its prior.": data.unknown is not None,
        f"In {singular.sum()} of the cells the sampling-error correlation is ±1, and was taken as "
        f"±{IN_ITS_PLACE}.": singular.any(),
    }
    return Fitted(
        posterior=in_own_units(draws.sites),
        stats=draws.stats,
        prior=lambda: in_own_units(sample_prior(model, (data, *floors(data), priors), sampler)),
        log_likelihood=lambda: pointwise(log_density),
        posterior_predictive=lambda: pointwise(np.random.default_rng([sampler.seed, 1]).normal),
        notes=[note for note, holds in notes.items() if holds],
    )


def _centre_and_spread(effect: Array, variance: Array) -> tuple[Array, Array]:
    centre = mean_of_known(effect, -1)[:, None]
    square = np.maximum(mean_of_known((effect - centre) ** 2, -1), mean_of_known(variance, -1))
    return centre, np.sqrt(square)[:, None]
