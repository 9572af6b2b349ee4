"""A world built from an archive: its own Ω_k, and the Σ that an estimator finds in it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxyrank.archive import MIN_EXPERIMENTS, Archive, Array, Estimates, Pairs, mean_of_known
from proxyrank.archive.composites import find_base_metrics
from proxyrank.errors import InputError, listing
from proxyrank.estimators import Sample
from proxyrank.estimators.descriptive import effective_size
from proxyrank.estimators.random_effects import random_effects
from proxyrank.estimators.total_covariance import denoised
from proxyrank.sim.covariances import Loadings, correlation_of, within_unit
from proxyrank.sim.tails import with_effective_size
from proxyrank.sim.world import World

# Where some estimates of ρ reach ±1, those beyond this are bent back, in order.
KNEE = 0.9
# Room for rounding when a column's sampling variance is compared with a composite's.
COMPOSITE_SLACK = 0.01


class Fit(NamedTuple):
    """Σ as an arm estimates it. A candidate whose σ_x is unresolved has σ_x = ρ = 0."""

    north_star_sd: float
    sd: Array
    rho: Array  # at or beyond ±1 where the estimate is no interior correlation
    notes: tuple[str, ...] = ()


def _random_effects(s: Sample) -> Fit:
    """`re_rho` is the truth. Each pair has its own σ_y, and the world takes their median."""
    xx, xy, yy, singular, _ = random_effects(s)
    resolved = xx * yy > 0
    if not resolved.any():
        return Fit(0, 0 * xx, 0 * xx)
    sd = float(np.sqrt(np.median(yy[resolved])))
    # Fits on the boundary would all tie at ±1. Those that explain more of y come first.
    rho = np.where(singular, np.sign(xy) * (1 + np.sqrt(yy) / sd), xy / np.sqrt(xx * yy))
    return Fit(sd, np.sqrt(xx) * resolved, np.where(resolved, rho, 0))


def _total_covariance(s: Sample) -> Fit:
    """`tc_rho` is the truth, with σ_y no smaller than the covariances call for."""
    xx, xy, yy = denoised(s)
    resolved = xx > 0
    if not resolved.any():
        return Fit(0, 0 * xx, 0 * xx)
    pda = np.where(resolved, xy / np.sqrt(xx), 0)
    found, least = np.sqrt(max(np.median(yy), 0)), np.quantile(np.abs(pda[resolved]), 0.75)
    note = (
        "the north star's true-effect variance is estimated too low for its covariances, so it is "
        "raised until three quarters of the true-effect correlations lie within ±1"
    )
    sd = float(max(found, least))
    return Fit(sd, np.sqrt(xx * resolved), pda / sd, (note,) * int(least > found))


ARMS: dict[str, Callable[[Sample], Fit]] = {
    "random_effects": _random_effects,
    "total_covariance": _total_covariance,
}


def calibrate(archive: Archive, arm: str = "random_effects") -> World:
    """A world whose archives resemble this one, and whose truth is known.

    It keeps the archive's Ω_k, missing cells and composites. Σ is what the `arm` estimates,
    `random_effects` or `total_covariance`, and the tails are as heavy as gives the archive's
    effective size. `World.notes` says what had to be assumed, and `audit` how well it worked.
    """
    if arm not in ARMS:
        raise InputError(f"there is no calibration arm {arm!r}. Choose from {listing(ARMS)}.")
    archive.check_rankable()
    if archive.level == "variances":
        raise InputError(
            "a simulation needs each candidate's sampling covariance with the north star, which "
            "this archive lacks. Add a `covariance` column, or borrow a correlation."
        )
    templates, metrics, composites = _base_metrics(archive)
    fit = _fit(replace(templates, weights=None).pairs(standardized=False), ARMS[arm])
    if not fit.north_star_sd > 0:
        raise InputError(
            f"this archive resolves no true effects that {archive.north_star!r} and a candidate "
            f"share, so the {arm} arm has no truth to simulate. Add experiments, or use a preset."
        )
    outside = np.abs(fit.rho) >= 1
    rho = within_unit(fit.rho, KNEE) if outside.any() else fit.rho
    sigma = Loadings(np.append(fit.north_star_sd, fit.sd), rho, _residual(templates, rho))

    notes, names = list(fit.notes), np.array(metrics[1:])
    if outside.any():
        notes.append(
            f"the estimated true-effect correlation reaches ±1 for {listing(names[outside], 3)}, "
            f"so those beyond ±{KNEE} are bent to lie within ±1, in the same order"
        )
    if (fit.sd == 0).any():
        notes.append(
            f"the true-effect correlation is unresolved for {listing(names[fit.sd == 0], 3)}: "
            "simulated without true effects, and left out of the losses"
        )
    mean, size = np.nan_to_num(mean_of_known(templates.effect, 0)), len(templates.effect)
    world = World(
        metrics, templates, mean, sigma.covariance(), np.ones(1), size, composites, tuple(notes)
    )
    sizes = effective_size(templates.expanded.effect[:, 1:].T)[world.rho.notnull().values]
    return with_effective_size(world, float(np.median(sizes)))


def _fit(pairs: Pairs, arm: Callable[[Sample], Fit]) -> Fit:
    """Run an arm on the candidates that are measured often enough."""
    present = ~np.isnan(pairs.c)
    enough = present.sum(-1) >= MIN_EXPERIMENTS
    sd, rho = np.zeros((2, len(enough)))
    if not enough.any():
        return Fit(0, sd, rho)
    with np.errstate(divide="ignore", invalid="ignore"):
        fit = arm(Sample.of(Pairs(*(column[enough] for column in pairs)), present[enough]))
    sd[enough], rho[enough] = fit.sd, fit.rho
    return fit._replace(sd=sd, rho=rho)


def _residual(templates: Estimates, rho: Array) -> Array:
    """How the candidates' true effects are related, apart from what they share with y.

    With only pairs known, their sampling errors are taken to be related as their effects are.
    """
    moments = pd.DataFrame(templates.effect).cov().to_numpy()
    related = np.nan_to_num(correlation_of(moments)[0])
    if templates.covariance is not None:
        true, sd = correlation_of(moments - mean_of_known(templates.covariance, 0))
        related = np.where((np.outer(sd, sd) > 0) & ~np.isnan(true), true.clip(-1, 1), related)
    related[0, 1:] = related[1:, 0] = rho
    return Loadings.of(related).residual


def _base_metrics(archive: Archive) -> tuple[Estimates, tuple[str, ...], tuple[str, ...]]:
    """The estimates, metrics and composites, where a column that sums others is a composite."""
    given = archive.estimates
    as_given = given, tuple(archive.metrics), tuple(archive.composites)
    if given.covariance is None:
        return as_given
    base, loadings = find_base_metrics(given.effect[:, 1:], given.variance[:, 1:])
    kept = np.append(0, base + 1)
    sums = np.setdiff1d(np.arange(len(archive.metrics)), kept)
    if not len(sums):
        return as_given
    mixing = np.zeros((len(archive.metrics), len(kept)))
    mixing[0, 0], mixing[1:, 1:] = 1, loadings
    weights = mixing[sums] if given.weights is None else [*mixing[sums], *given.weights @ mixing]
    covariance = given.covariance[:, kept[:, None], kept]
    found = Estimates.from_covariance(given.effect[:, kept], covariance, np.array(weights))
    ratio = found.expanded.variance[:, len(kept) : len(mixing)] / given.variance[:, sums]
    if (np.abs(mean_of_known(ratio, 0) - 1) > COMPOSITE_SLACK).any():
        return as_given
    names = archive.metrics
    return found, tuple(names[m] for m in kept), (*(names[m] for m in sums), *archive.composites)
