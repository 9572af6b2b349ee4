"""Both stages of the hierarchical models, with the second in closed form. No JAX is loaded."""

from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array, Estimates
from proxyrank.models.hierarchical.approximation import Approximation, approximate, log_bayes_factor
from proxyrank.models.hierarchical.candidates import Candidates, fit_candidates
from proxyrank.models.hierarchical.first_stage_error import FirstStageError
from proxyrank.models.hierarchical.preparation import Prepared, can_be_modelled, prepare
from proxyrank.models.hierarchical.regression import Basis, Regression, build_regression
from proxyrank.models.hierarchical.sampling_errors import sampling_errors
from proxyrank.models.priors import Priors


class TwoStage(NamedTuple):
    """One archive, fitted."""

    priors: Priors
    prepared: Prepared
    candidates: Candidates
    regression: Regression
    basis: Basis
    approximation: Approximation
    error: FirstStageError

    def rho(self, error: Array, b: Array, unshared: Array | float) -> Array:
        """ρ (draw, candidate) for one E, draws of b, and the variance of ε in each."""
        loadings, v = self.error.corrected(error, b)
        loadings = self.prepared.weights @ loadings
        v = v / np.sqrt(np.vecdot(v, v) + unshared)[:, None]
        return v @ loadings.T / np.sqrt(np.vecdot(loadings, loadings))

    def log_bayes_factor(self) -> float:
        """For a link between the candidates' true effects and the north star's, against none."""
        spurious = self.error.spurious
        return log_bayes_factor(self.regression, self.priors, self.approximation, spurious)

    def mean_rho(self) -> Array:
        fit = self.approximation
        unshared = fit.residual_variance + np.trace(fit.b_covariance)
        return self.rho(self.error.mean, fit.coefficients.b[None], unshared)[0]


def fit_two_stage(
    estimates: Estimates, priors: Priors, *, jointly: bool = True, progress: bool = True
) -> TwoStage:
    """Fit one archive. Unless `jointly`, leave out the covariances between candidates."""
    prepared = prepare(estimates, jointly=jointly)
    effect, errors = prepared.estimates.effect[:, 1:], sampling_errors(prepared.estimates)
    candidates = fit_candidates(effect, errors, priors, progress=progress)
    regression, basis = build_regression(prepared, candidates)
    fit = approximate(regression, priors)
    error = FirstStageError.of(candidates, regression, basis, fit, priors)
    return TwoStage(priors, prepared, candidates, regression, basis, fit, error)


def bayes(estimates: Estimates, priors: Priors | None = None) -> Array:
    """The posterior mean of ρ (..., candidate) under the richest model, without sampling."""
    scores = np.full((*estimates.batch_shape, estimates.candidate_count), np.nan)
    for index in np.ndindex(estimates.batch_shape):
        if can_be_modelled(archive := estimates[index]):
            fit = fit_two_stage(archive, priors or Priors())
            scores[index] = fit.mean_rho()
    return scores
