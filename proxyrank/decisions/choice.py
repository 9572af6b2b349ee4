"""Choosing a proxy from an archive."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from proxyrank.archive import Archive
from proxyrank.decisions import failures as failing
from proxyrank.decisions import proxy_summary, selection
from proxyrank.decisions import weights as weighting
from proxyrank.decisions.drift import UsualMovement
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.guardrails import Guardrails, checked
from proxyrank.decisions.matching import signs
from proxyrank.decisions.pool import CandidatePool, Fitting, candidate_pool
from proxyrank.decisions.prediction import distance
from proxyrank.decisions.proxy import Proxy, ProxyWarning
from proxyrank.decisions.readings import Readings
from proxyrank.decisions.residuals import Residuals
from proxyrank.decisions.thresholds import ShipRule
from proxyrank.decisions.training_range import TrainingRange, TrainingTests
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import InputError, listing
from proxyrank.models import Priors


def choose(
    archive: Archive,
    *,
    candidates: Sequence[str] | None = None,
    size: float = 1.0,
    nonnegative: bool = False,
    max_metrics: int | None = None,
    cost: float = 0.0,
    probability: float | None = None,
    guardrails: Guardrails | None = None,
    seed: int = 0,
    posterior: xr.DataTree | None = None,
    priors: Priors | None = None,
    quick: bool = False,
) -> Proxy:
    """The proxy whose reading in a new test best tracks that test's true north-star effect.

    It is a weighted composite if the archive knows the covariances between candidates, and the
    best single candidate if not. If the archive cannot rank its candidates, or the proxy's quality
    could be zero, it is not `established`: it warns, and has no threshold and no decisions.

    If it fails in an area or a period, it is chosen again from the other experiments, and keeps
    those `failures` so as to decide nothing there.

    Args:
        archive: Past experiments.
        candidates: Use only these. All the others still inform the model.
        size: The units in a new test, as a multiple of those in the archive's median test.
        nonnegative: Weigh no metric against its direction, in the composite or in `predict`.
        max_metrics: Use at most this many.
        cost: The north star's gain that a launch must exceed to pay. The proxy keeps it.
        probability: How sure of that to be. By default the expected gain must exceed it.
        guardrails: For some metrics, the largest harm to accept. The proxy keeps them.
        seed: Fixes the posterior draws.
        posterior: From `fit` on this archive, to use in place of a new fit.
        priors, quick: For a new fit: its priors, and whether one short run is to serve.
    """
    ShipRule(cost, probability).check()
    if max_metrics is not None and not (max_metrics >= 1 and max_metrics % 1 == 0):
        raise InputError(f"max_metrics is {max_metrics}. Give a whole number, at least 1.")
    named = [candidates] if isinstance(candidates, str) else candidates
    options = {
        "candidates": None if named is None else list(named),
        "size": float(size),
        "nonnegative": bool(nonnegative),
        "max_metrics": None if max_metrics is None else int(max_metrics),
        "cost": float(cost),
        "probability": None if probability is None else float(probability),
        "guardrails": checked(guardrails, archive),
    }
    fitting = Fitting(seed, posterior, priors, quick)
    proxy = _without_failures(_fitted(archive, options, fitting), archive, fitting.for_a_part())
    for text in [proxy.caveat] if proxy.caveat else proxy_summary.failures(proxy):
        warnings.warn(text, ProxyWarning, stacklevel=2)
    return proxy


def _fitted(archive: Archive, options: dict[str, Any], fitting: Fitting) -> Proxy:
    nonnegative = options["nonnegative"]
    pool = candidate_pool(archive, options["candidates"], options["size"], nonnegative, fitting)
    pool, steps = _selected(pool, options["max_metrics"], nonnegative)
    if not steps:
        raise CannotRun(
            f"none of {listing(pool.metrics)} moves with {archive.north_star!r}, so no weight can "
            "be positive. Allow negative weights, or declare the metrics where lower is better."
        )
    sigma = pool.sigma.mean(0)
    weight = weighting.best_weights(sigma, pool.omega, nonnegative=nonnegative)
    model = EffectModel.of(pool.draws).through(pool.mixing)
    readings = pool.readings
    values = np.where(readings.seen[:, 1:], readings.effect[:, 1:], model.mean) @ weight
    composites = set(archive.composites) & {*pool.metrics, *options["guardrails"]}
    proxy = Proxy(
        north_star=archive.north_star,
        metrics=pool.metrics,
        can_rank=pool.draws.verdict["can_rank"],
        reason=pool.draws.verdict["reason"],
        **options,
        weight=weight,
        share=selection.shares(weight, sigma),
        recipes={name: _recipe(archive, name) for name in sorted(composites)},
        quality=pool.quality(weight),
        steps=steps,
        span=np.array([values.min(), values.max()]),
        failures=[],
        units=_units(archive, options["size"]),
        north_star_error=float(pool.sd[0]),
        standard_error=pool.sd[1:],
        error_correlation=pool.correlation,
        knows_errors=bool(np.isfinite(readings.correlation[:, 0, 1:]).any()),
        settings=archive.settings,
        model=model,
        training=TrainingRange.of(readings, distance(model, readings, pool.correlation)),
        tests=TrainingTests(np.zeros(0), {}),
        movement=None,
    )
    usual = UsualMovement.of(proxy.movements(readings).score, readings.seen[:, 1:])
    tests = TrainingTests.of(archive.experiments, readings, proxy.composite(readings))
    return replace(proxy, tests=tests, movement=usual)


def _selected(
    pool: CandidatePool, most: int | None, nonnegative: bool
) -> tuple[CandidatePool, list[selection.Step]]:
    """At most so many of the metrics, and the order in which they add most."""
    draws, omega, count = pool.sigma, pool.omega, most or selection.MOST_STEPS
    order = selection.forward_order(draws.mean(0), omega, count, nonnegative=nonnegative)
    steps = []
    for length, last in enumerate(order[: selection.MOST_STEPS], 1):
        matrices = (selection.among(each, order[:length]) for each in (draws, omega))
        quality = selection.best_quality(*matrices, nonnegative=nonnegative)
        steps.append(selection.Step(pool.metrics[last], quality))
    if most is None or not order:
        return pool, steps
    kept = np.r_[0, np.add(order, 1)]
    effect, sd, correlation = pool.readings
    fewer = pool._replace(
        metrics=[pool.metrics[m] for m in order],
        mixing=pool.mixing[order],
        readings=Readings(effect[:, kept], sd[:, kept], selection.among(correlation, order)),
        sd=pool.sd[kept],
        correlation=selection.among(pool.correlation, order),
    )
    return fewer, steps


def _without_failures(proxy: Proxy, archive: Archive, fitting: Fitting) -> Proxy:
    """Experiments where the proxy fails would also distort it where it holds."""
    masks = {group: group.covers(archive) for group in failing.groups(archive)}
    if not masks:
        return proxy

    def read(chosen: Proxy) -> Readings:
        return Readings.of(archive, [archive.north_star, *chosen.metrics])

    left, test, found = np.ones(len(archive.experiments), bool), archive.parents, []
    residuals = Residuals.of(proxy, read(proxy))
    waiting = failing.suspects(masks, left, test, residuals)
    while waiting:
        inside = masks[group := waiting.pop(0)] & left
        with suppress(CannotRun):
            trial = _fitted(archive.take(left & ~inside), proxy.options, fitting)
            tried = Residuals.of(trial, read(trial))
            if trial.established and failing.fails(trial, tried, inside, test, len(masks)):
                proxy, residuals, left = trial, tried, left & ~inside
                found.append(group)
                waiting = failing.suspects(masks, left, test, residuals)
    return replace(
        proxy,
        failures=[failing.with_record(failure, archive, residuals) for failure in found],
        tests=TrainingTests.of(archive.experiments, read(proxy), proxy.composite(read(proxy))),
    )


def _recipe(archive: Archive, composite: str) -> dict[str, float]:
    weights = archive.data["weights"].sel(composite=composite).to_series()
    return (weights * signs(archive.settings, weights.index))[weights != 0].to_dict()


def _units(archive: Archive, size: float) -> float | None:
    """The units in two equal arms that are as precise as the median comparison, times `size`."""
    if not {"treatment_units", "control_units"} <= set(archive.data.coords):
        return None
    treated, control = (archive.data[f"{arm}_units"].values for arm in ("treatment", "control"))
    known = (treated > 0) & (control > 0)
    if not known.any():
        return None
    return float(size * np.median(4 / (1 / treated[known] + 1 / control[known])))
