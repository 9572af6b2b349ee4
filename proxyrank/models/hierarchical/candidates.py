"""The first stage: the candidates' true effects, from the candidates alone.

    x_k ~ N(μ, λ_k Σ + Ω_k)

With A_k = (λ_k Σ + Ω_k)⁻¹ and a_k = A_k (x_k - μ), the likelihood of Σ is level where
Σ_k λ_k a_k a_k' = Σ_k λ_k A_k, both averaged over λ_k. Each round moves Σ to bring the two sides
together. In an archive without covariances between candidates, the errors' partial correlation P
is fitted in the same way: the noisy experiments show P, and the precise ones show Σ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.blocks import blocks
from proxyrank.models.hierarchical.effect_scales import Shape, effect_scales
from proxyrank.models.hierarchical.factors import find_factors
from proxyrank.models.hierarchical.sampling_errors import SamplingErrors
from proxyrank.models.priors import Priors
from proxyrank.progress import progress_bar

ROUNDS = 8
PROBES = 8

# Matrix entries held at once, and the number of multiplications that calls for a progress bar.
BLOCK_CELLS = 2**16
LONG_WORK = 2e8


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
        for rows in blocks(len(self.scale), self.covariance.size, BLOCK_CELLS):
            total = self.errors.covariance(rows, self.partial)
            total += self.scale[rows, None, None] * self.covariance
            yield rows, np.linalg.inv(total)

    def deviations(self, effect: Array) -> Array:
        """x_k - μ, and zero where not measured."""
        return np.nan_to_num(effect - self.mean)


def fit_candidates(
    effect: Array, errors: SamplingErrors, priors: Priors, *, progress: bool = True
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
    unset, information = np.empty(0), np.diag(np.nansum(1 / (start + variance), 0))
    return Candidates(
        errors, centre, np.diag(start), scale, np.eye(len(start)), Shape(unset), unset, information
    )


class _Sums(NamedTuple):
    """What one pass over the A_k gathers. G_k = L'A_k L, with L the axes of Σ."""

    pull: Array  # a_k
    diagonal: Array  # of G_k, on the probed axes
    row_squares: Array  # likewise
    precision: Array  # Σ_k A_k
    scaled_precision: Array  # Σ_k λ_k A_k
    error_precision: Array  # Σ_k S_k A_k S_k, if P is to be fitted


def _sums(fit: Candidates, effect: Array, axes: Array, probed: Array) -> _Sums:
    count, size = effect.shape
    deviation, sd = fit.deviations(effect), fit.errors.partial_sd
    by_axis, matrices = np.empty((2, count, len(probed))), np.zeros((3, size, size))
    sums = _Sums(np.empty((count, size)), *by_axis, *matrices)
    for rows, precision in fit.precisions():
        along = axes[:, probed].T @ precision @ axes
        sums.pull[rows] = np.matvec(precision, deviation[rows])
        sums.diagonal[rows] = along[:, range(len(probed)), probed]
        sums.row_squares[rows] = np.vecdot(along, along)
        sums.precision[:] += precision.sum(0)
        sums.scaled_precision[:] += np.tensordot(fit.scale[rows], precision, 1)
        if fit.errors.between is None:
            sums.error_precision[:] += np.einsum("ki,kij,kj->ij", sd[rows], precision, sd[rows])
    return sums


@cache
def _bands(size: int) -> tuple[Array, Array, Array]:
    """Axes go in bands of 1, 2, 4, ..., best measured first. A few of each speak for the band.

    Returns each axis's band, the probed axes, and how many of each band each of those stands for.
    """
    band = np.log2(np.arange(1, size + 1)).astype(int)
    members = np.split(np.arange(size), np.flatnonzero(np.diff(band)) + 1)
    groups = [part for axes in members for part in np.array_split(axes, min(len(axes), PROBES))]
    probed = np.array([group[len(group) // 2] for group in groups])
    sizes = np.array([len(group) for group in groups])
    return band, probed, np.eye(len(members))[band[probed]] * sizes[:, None]


def _improved(fit: Candidates, effect: Array, priors: Priors) -> Candidates:
    """One round: the posterior of each λ_k, then Σ, P and μ."""
    root = np.linalg.cholesky(fit.covariance)
    axes = root @ np.linalg.eigh(root.T @ fit.information @ root)[1][:, ::-1]
    size = len(axes)
    band, probed, stands_for = _bands(size)
    sums = _sums(fit, effect, axes, probed)

    # Were a band's axes equally noisy, its part of G_k would be I / (λ_k + noise). Match two
    # moments to that.
    pull, trace = sums.pull @ axes, sums.diagonal @ stands_for
    total = trace / (sums.row_squares @ stands_for)
    noise = np.maximum(total - fit.scale[:, None], 0)
    squares = np.add.reduceat(pull**2, np.flatnonzero(np.diff(band, prepend=-1)), axis=1)
    scales = effect_scales(trace * total, noise, squares * total**2)

    # Under that posterior, G_k and L'a_k grow by the ratio of the old λ_k + noise to the new.
    growth = total[..., None] / (scales.size * scales.grid + noise[..., None])
    mean_growth, scaled_growth = scales.expect(growth), scales.expect(scales.grid * growth)
    scale = np.vecdot(trace, scaled_growth) / np.vecdot(trace, mean_growth)
    back = np.linalg.inv(axes)

    def pulls(factor: Array) -> Array:
        return pull * factor[:, band] @ back

    change = (scaled_growth * trace).sum(0) / (fit.scale @ trace)
    stretch = axes * np.sqrt(change)[band] @ back
    modelled = stretch.T @ sums.scaled_precision @ stretch
    observed = pulls(np.sqrt(scales.expect(scales.grid * growth**2)))

    covariance = fit.covariance * scales.size
    free = _matched(covariance, observed, modelled, covariance, 1)
    target = _target(free, _resolution(scale, fit.errors), len(effect))
    covariance = _matched(covariance, observed, modelled, target, 1 + priors.shrinkage * size)

    partial = fit.partial
    if fit.errors.between is None:
        observed = fit.errors.partial_sd * pulls(np.sqrt(scales.expect(growth**2)))
        weight = partial_weight(size)
        partial = _matched(partial, observed, sums.error_precision, np.eye(size), weight)
        partial /= np.sqrt(np.outer(np.diag(partial), np.diag(partial)))

    of_mean = np.linalg.inv(sums.precision)
    overshoot = max(1, *np.average(mean_growth, axis=0, weights=trace))
    mean = fit.mean + of_mean @ pulls(mean_growth).sum(0) / overshoot
    return Candidates(fit.errors, mean, covariance, scale, partial, scales.shape, of_mean, modelled)


def _matched(
    current: Array, observed: Array, modelled: Array, target: Array, weight: float
) -> Array:
    """Rescale a covariance by the squares of rows `observed` over `modelled`.

    Both gain `weight` imaginary draws from `target`.
    """
    root = np.linalg.cholesky(current)
    whitened, unroot = observed @ root, np.linalg.inv(root)
    values, vectors = np.linalg.eigh(root.T @ modelled @ root)
    step = root @ (vectors / np.sqrt(values + weight)) @ vectors.T
    return step @ (whitened.T @ whitened + weight * unroot @ target @ unroot.T) @ step.T


def _target(covariance: Array, resolution: Array, experiments: int) -> Array:
    """The common factors of a covariance, and each metric's own variance kept away from zero."""
    sd = np.sqrt(np.diag(covariance))
    factors = find_factors(covariance / np.outer(sd, sd), experiments)
    loadings = sd[:, None] * factors.loadings
    common = loadings * factors.common @ loadings.T
    return common + np.diag(np.hypot(sd**2 - np.diag(common), resolution))


def _resolution(scale: Array, errors: SamplingErrors) -> Array:
    """The standard error of a true-effect variance that is zero: as small as the data can say."""
    variance = np.where(errors.sd > 0, errors.sd**2, np.inf)
    return np.sqrt(2 / ((scale[:, None] / variance) ** 2).sum(0))
