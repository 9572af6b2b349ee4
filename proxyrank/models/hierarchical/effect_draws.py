"""Posterior draws of the whole distribution of true effects, for prediction. No JAX is loaded."""

from typing import Any, NamedTuple

import numpy as np

from proxyrank.archive import Array, Estimates
from proxyrank.models.hierarchical.ranking_rule import verdict_of
from proxyrank.models.hierarchical.two_stage import fit_two_stage
from proxyrank.models.priors import Priors


class TrueEffects(NamedTuple):
    """An experiment's true effects are N(mean, λ · covariance), in the archive's own units.

    λ is zero with probability `null_share`. Otherwise it is InverseGamma(tail_df / 2, tail_df / 2),
    so `covariance` is a Student-t's scale matrix.
    """

    metrics: Array  # positions among the archive's metrics: the north star, then the base metrics
    mean: Array  # (draw, metric)
    covariance: Array  # (draw, metric, metric)
    tail_df: Array  # (draw,)
    null_share: Array  # (draw,)
    scale: Array  # (experiment,): λ_k of the archive's experiments
    weights: Array  # (candidate, base metric); NaN for a candidate that has too few data
    verdict: dict[str, Any]


def true_effects(
    estimates: Estimates, *, draws: int = 200, seed: int = 0, priors: Priors | None = None
) -> TrueEffects:
    """Draw from the approximate posterior whose mean correlations are `bayes`."""
    rng = np.random.default_rng(seed)
    fit = fit_two_stage(estimates, priors or Priors())
    candidates, basis, unit = fit.candidates, fit.basis, fit.prepared.unit
    coefficients, residual_sd = fit.approximation.draw(draws, rng)
    loadings, v = fit.error.corrected(fit.error.draw(draws, rng), coefficients.b[:, None])

    root = np.zeros((draws, len(unit), len(unit)))
    root[:, 0, 0], root[:, :1, 1:], root[:, 1:, 1:] = residual_sd, v, loadings
    root[:, 0] *= basis.unit
    root *= unit[:, None]

    # The regression held μ_x fixed, so μ_y moves with it by the regression's typical slope.
    shift = rng.multivariate_normal(0 * candidates.mean, candidates.mean_covariance, draws)
    slope = fit.error.share * (coefficients.b @ fit.error.axes) + fit.error.lent
    carried = np.vecdot(np.linalg.solve(fit.error.loadings, shift.T).T, slope)
    north_star = basis.centre + basis.unit * (coefficients.mean + carried)
    null_share, tail_df = candidates.shape.draw(draws, rng)
    return TrueEffects(
        metrics=fit.prepared.metrics,
        mean=np.column_stack([north_star, candidates.mean + shift]) * unit,
        covariance=root @ root.mT,
        tail_df=tail_df,
        null_share=null_share,
        scale=candidates.scale,
        weights=fit.prepared.weights / unit[1:],
        verdict=verdict_of(fit),
    )
