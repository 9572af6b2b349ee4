"""`pooled` and `joint`: the first stage, then NUTS on the north star's side, then draws of ρ."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy import stats

from proxyrank.archive import Array, Estimates
from proxyrank.models.convergence import convergence
from proxyrank.models.hierarchical.approximation import Approximation
from proxyrank.models.hierarchical.model import Hint, north_star_model
from proxyrank.models.hierarchical.preparation import Prepared
from proxyrank.models.hierarchical.ranking_rule import verdict_of
from proxyrank.models.hierarchical.regression import student_narrowing
from proxyrank.models.hierarchical.two_stage import TwoStage, fit_two_stage
from proxyrank.models.nuts import Draws
from proxyrank.models.posterior import DRAW, Fitted, Variables
from proxyrank.models.priors import Priors
from proxyrank.models.sampling import Sampler, sample, sample_prior

# Draws of the first stage's error, each shared by several of the sampler's: at most this many, and
# fewer where that would take more than this many multiplications.
ERROR_DRAWS, ERROR_WORK = 500, 2e10

VARIANCES_ONLY = (
    "The archive has no sampling covariances. The sampling-error correlations were fitted as "
    "unknowns, so the result rests on their prior, `Priors.error_scale`."
)
SOME_UNKNOWN = (
    "{} of the candidates have no sampling covariance with the north star in any experiment. They "
    "were given the mean sampling-error correlation of the others, and their results rest on that."
)

Sites = Mapping[str, Array]


def fit(estimates: Estimates, priors: Priors, sampler: Sampler, *, jointly: bool) -> Fitted:
    """`joint` if `jointly`; otherwise `pooled`, which ignores covariances between candidates."""
    stages = fit_two_stage(estimates, priors, jointly=jointly, progress=sampler.progress)
    args, start = (stages.regression, _hint(stages), priors), _start(stages.approximation)
    draws = sample(north_star_model, args, sampler, start=start, mixed=_mixed)
    streams = np.random.SeedSequence(sampler.seed).spawn(3)
    posterior, prior, predictive = map(np.random.default_rng, streams)
    return Fitted(
        posterior=_quantities(stages, draws.sites, posterior)
        | _effect_sizes(stages, draws.stats["diverging"].shape, posterior),
        stats=draws.stats,
        prior=lambda: _quantities(stages, sample_prior(north_star_model, args, sampler), prior),
        log_likelihood=lambda: _log_likelihood(stages, draws.sites),
        posterior_predictive=lambda: _predictive(stages, draws.sites, predictive),
        monitored=_monitored(draws),
        notes=_notes(stages.prepared),
        verdict=verdict_of(stages),
    )


def _hint(stages: TwoStage) -> Hint:
    """The likelihood of each b_i, with the others at their approximate posterior mean."""
    regression, near = stages.regression, stages.approximation
    mean, b, _, free_error = near.coefficients
    centre, _ = regression.moments(mean, b, 0, regression.error_loadings(free_error))
    design = regression.design - near.precision @ regression.design / near.precision.sum()
    precision = near.precision @ design**2
    return Hint(precision, precision * b + near.precision * (regression.response - centre) @ design)


def _start(near: Approximation) -> dict[str, Array | float]:
    return {
        "direct": np.log(near.direct),
        "free_error": near.coefficients.free_error,
        "mean": near.coefficients.mean,
        "residual_df": 3.0,
        "residual_sd": np.log(near.residual_variance) / 2,
        "spread": np.log(near.spread),
    }


def _monitored(draws: Draws) -> list[Array]:
    """The sampled values. On ρ alone, the first stage's independent draws would flatter a chain."""
    return [draws.sites[name] for name in ("b", "residual_sd", "trend")]


def _mixed(draws: Draws) -> bool:
    return convergence(_monitored(draws), draws.stats["diverging"]).mixed


def _notes(prepared: Prepared) -> list[str]:
    if prepared.level == "variances":
        return [VARIANCES_ONLY]
    unknown = np.isnan(prepared.estimates.north_star_covariance).all(0).sum()
    return [SOME_UNKNOWN.format(unknown)] if unknown else []


def _quantities(stages: TwoStage, sites: Sites, rng: np.random.Generator) -> Variables:
    shape, size = sites["mean"].shape, sites["b"].shape[-1]
    b, unshared = sites["b"].reshape(-1, size), sites["residual_sd"].ravel() ** 2
    rho = np.empty((len(b), len(stages.prepared.weights)))
    pairs = int(np.clip(ERROR_WORK / (size**2 * (size + rho.shape[1])), 20, ERROR_DRAWS)) // 2
    for rows in np.array_split(rng.permutation(len(b)), pairs):
        for half, error in zip(np.array_split(rows, 2), stages.error.draw(2, rng), strict=True):
            rho[half] = stages.rho(error, b[half], unshared[half])

    sd = np.sqrt(np.vecdot(b, b) + unshared).reshape(shape)
    unit = stages.prepared.unit[0] * stages.basis.unit
    quantities: Variables = {
        "rho": ((*DRAW, "candidate"), rho.reshape(*shape, -1)),
        "north_star_sd": (DRAW, sd * unit * np.sqrt(stages.candidates.scale.mean())),
        "residual_df": (DRAW, sites["residual_df"]),
    }
    r = stages.regression.factors.loadings @ stages.regression.features[:, 1]
    if np.ptp(r) > 1e-9:
        slope = _error_slope(rho[:, stages.prepared.metrics[1:] - 1], r, stages.priors, rng)
        quantities["error_slope"] = (DRAW, slope.reshape(shape))
    return quantities


def _effect_sizes(stages: TwoStage, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
    null_share, tail_df = stages.candidates.shape.draw(shape, rng)
    return {"tail_df": (DRAW, tail_df), "null_share": (DRAW, null_share)}


def _error_slope(rho: Array, r: Array, priors: Priors, rng: np.random.Generator) -> Array:
    """A draw of the slope in ρ_j = level + slope · r_j + scatter, for each draw of ρ.

    The model's own trend sees r only along the common factors, where the level can mimic it.
    """
    deviation = rho - rho.mean(1, keepdims=True)
    explained = deviation @ r
    squares = np.vecdot(deviation, deviation) - explained**2 / (r @ r)
    scatter = (squares + priors.spread**2) / rng.chisquare(len(r) - 1, len(rho))
    precision = r @ r / scatter + priors.slope_sd**-2
    pull = explained / scatter + priors.slope_mean / priors.slope_sd**2
    return rng.normal(pull / precision, precision**-0.5)


def _pointwise(
    stages: TwoStage, sites: Sites, function: Callable[[Array, Array, Array], Array]
) -> Variables:
    """A function of each y_k's Student-t df, centre and scale, in its own units, for every draw."""
    regression, basis = stages.regression, stages.basis
    unit = np.where(regression.seen, stages.prepared.unit[0], np.nan)
    values = np.empty((*sites["mean"].shape, len(unit)))
    for draw in np.ndindex(sites["mean"].shape):
        free = sites["free_error"][draw] if "free_error" in sites else np.zeros(0)
        mean, b, sd, df = (sites[n][draw] for n in ("mean", "b", "residual_sd", "residual_df"))
        centre, variance = regression.moments(mean, b, sd, regression.error_loadings(free))
        centre = basis.centre + basis.unit * (centre + basis.error_offset)
        scale = basis.unit * np.sqrt(variance * student_narrowing(df))
        values[draw] = function(df, unit * centre, unit * scale)
    return {"north_star": ((*DRAW, "experiment"), values)}


def _log_likelihood(stages: TwoStage, sites: Sites) -> Variables:
    y = stages.prepared.estimates.effect[:, 0] * stages.prepared.unit[0]
    return _pointwise(stages, sites, partial(stats.t.logpdf, y))


def _predictive(stages: TwoStage, sites: Sites, rng: np.random.Generator) -> Variables:
    return _pointwise(
        stages, sites, lambda df, centre, scale: centre + scale * rng.standard_t(df, len(scale))
    )
