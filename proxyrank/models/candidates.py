"""The first stage: the candidates' true effects, from the candidates alone.

    x_k ~ N(μ, λ_k Σ + Ω_k)

With A_k = (λ_k Σ + Ω_k)⁻¹ and a_k = A_k (x_k - μ), the likelihood of Σ is level where
Σ_k λ_k a_k a_k' = Σ_k λ_k A_k, both averaged over λ_k. Each round moves Σ to bring the two sides
together. In an archive without covariances between candidates, the errors' partial correlation P
is fitted in the same way: the noisy experiments show P, and the precise ones show Σ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from proxyrank.archive import Array
from proxyrank.models.effect_scales import Shape, effect_scales
from proxyrank.models.priors import Priors
from proxyrank.models.sampling_errors import SamplingErrors
from proxyrank.progress import progress_bar

ROUNDS = 10

# Matrix entries held at once, and the number of multiplications that calls for a progress bar.
BLOCK_CELLS = 2**19
LONG_WORK = 1e9


@dataclass(frozen=True)
class Candidates:
    """The fitted distribution of the base metrics' true effects, N(mean, scale_k · covariance)."""

    errors: SamplingErrors
    mean: Array
    covariance: Array
    scale: Array  # λ_k
    partial: Array  # P
    shape: Shape  # of the distribution of λ_k
    mean_covariance: Array
    information: Array  # Σ_k λ_k A_k

    def precisions(self) -> Iterator[tuple[slice, Array]]:
        """A_k, for a block of experiments at a time."""
        step = max(1, BLOCK_CELLS // self.covariance.size)
        for start in range(0, len(self.scale), step):
            rows = slice(start, start + step)
            total = self.errors.covariance(rows, self.partial)
            total += self.scale[rows, None, None] * self.covariance
            yield rows, np.linalg.inv(total)

    def deviations(self, effect: Array) -> Array:
        """x_k - μ, and zero where not measured."""
        return np.nan_to_num(effect - self.mean)


def fit_candidates(
    effect: Array, errors: SamplingErrors, priors: Priors, *, progress: bool = False
) -> Candidates:
    """Fit to effects (experiment, base metric) in standard units."""
    fitted = _first_guess(effect, errors)
    show = progress and effect.size * effect.shape[1] ** 2 > LONG_WORK
    for _ in progress_bar(range(ROUNDS), label="Fitting the candidates", show=show):
        fitted = _improved(fitted, effect, priors)
    return fitted


def partial_weight(metrics: int) -> float:
    """The imaginary experiments, in which errors are partially uncorrelated, that steady P."""
    return 1 + 0.3 * metrics


def _first_guess(effect: Array, errors: SamplingErrors) -> Candidates:
    variance = np.where(errors.sd > 0, errors.sd**2, np.nan)
    centre = np.nanmedian(effect, 0)
    spread = np.nanmedian((effect - centre) ** 2, 0) / 0.455  # the median of χ²(1)
    weight = (spread + variance) ** -2
    excess = np.nansum(weight * ((effect - centre) ** 2 - variance), 0) / np.nansum(weight, 0)
    scale = np.ones(len(effect))
    start = np.hypot(np.clip(excess, 0, 2 * spread), _resolution(scale, errors))
    unset = np.empty(0)
    return Candidates(
        errors, centre, np.diag(start), scale, np.eye(len(start)), Shape(unset), unset, unset
    )


def _improved(fit: Candidates, effect: Array, priors: Priors) -> Candidates:
    count, size = effect.shape
    deviation, sd = fit.deviations(effect), fit.errors.partial_sd
    pull, traces = np.empty((count, size)), np.empty((2, count))
    expected = np.zeros((3, size, size))
    for rows, precision in fit.precisions():
        pull[rows] = np.matvec(precision, deviation[rows])
        share = (precision.reshape(-1, size) @ fit.covariance).reshape(precision.shape)
        traces[:, rows] = np.einsum("kii->k", share), np.einsum("kij,kji->k", share, share)
        expected[0] += precision.sum(0)
        expected[1] += np.tensordot(fit.scale[rows], precision, 1)
        if fit.errors.between is None:
            expected[2] += np.einsum("ki,kij,kj->ij", sd[rows], precision, sd[rows])

    # Match two moments of a_k' Σ a_k to a scaled χ², as if every direction were equally noisy.
    total = traces[0] / traces[1]
    noise = np.maximum(total - fit.scale, 0)
    squares = np.vecdot(pull @ fit.covariance, pull) * total**2
    scales = effect_scales(traces[0] * total, noise, squares)
    noise, total = noise / scales.size, total / scales.size
    inverse = 1 / (scales.grid + noise[:, None])
    scale = scales.expect(scales.grid * inverse) / scales.expect(inverse)
    # λ_k A_k and λ_k a_k a_k' under the new posterior of λ_k, from their values at the old λ_k.
    old = fit.scale / scales.size
    first = scales.expect(scales.grid * inverse) * total
    second = scales.expect(scales.grid * inverse**2) * total**2
    covariance = fit.covariance * scales.size
    observed = (pull.T * second) @ pull
    modelled = expected[1] / scales.size * (first / total).sum() / (old / total).sum()

    free = _matched(covariance, observed, modelled, covariance, 1.0)
    target = np.diag(np.hypot(np.diag(free), _resolution(scale, fit.errors)))
    covariance = _matched(
        covariance, observed, modelled, target, priors.imaginary_experiments(size)
    )
    partial = fit.partial
    if fit.errors.between is None:
        error = sd * pull * (total * np.sqrt(scales.expect(inverse**2)))[:, None]
        partial = _matched(
            partial, error.T @ error, expected[2], np.eye(size), partial_weight(size)
        )
        partial /= np.sqrt(np.outer(np.diag(partial), np.diag(partial)))
    mean_covariance = np.linalg.inv(expected[0])
    weight = total * scales.expect(inverse)
    step = mean_covariance @ (weight @ pull) / max(1, (weight / total).sum() / (1 / total).sum())
    return replace(
        fit,
        mean=fit.mean + step,
        covariance=covariance,
        scale=scale,
        partial=partial,
        shape=scales.shape,
        mean_covariance=mean_covariance,
        information=modelled,
    )


def _matched(
    current: Array, observed: Array, modelled: Array, target: Array, weight: float
) -> Array:
    """Rescale a covariance by observed / modelled, with `weight` imaginary draws from `target`."""
    root = np.linalg.cholesky(current)
    unroot = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(root.T @ modelled @ root)
    step = root @ (vectors / np.sqrt(values + weight)) @ vectors.T
    return step @ (root.T @ observed @ root + weight * unroot @ target @ unroot.T) @ step.T


def _resolution(scale: Array, errors: SamplingErrors) -> Array:
    """The standard error of a true-effect variance that is zero: as small as the data can say."""
    variance = np.where(errors.sd > 0, errors.sd**2, np.inf)
    return np.sqrt(2 / ((scale[:, None] / variance) ** 2).sum(0))
