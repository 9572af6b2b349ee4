"""Choosing a proxy from an archive."""

import warnings
from collections.abc import Sequence

import numpy as np

from proxyrank.archive import Archive
from proxyrank.decisions import weights as weighting
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.experience import Experience
from proxyrank.decisions.ingredients import gather_ingredients
from proxyrank.decisions.prediction import distance
from proxyrank.decisions.proxy import Proxy, ProxyWarning
from proxyrank.decisions.thresholds import ShipRule
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.errors import listing


def choose(
    archive: Archive,
    *,
    candidates: Sequence[str] | None = None,
    size: float = 1.0,
    nonnegative: bool = False,
    cost: float = 0.0,
    probability: float | None = None,
    seed: int = 0,
) -> Proxy:
    """The proxy whose reading in a new test best tracks that test's true north-star effect.

    It is a weighted composite if the archive knows the covariances between candidates, and the
    best single candidate if not. If the archive cannot rank its candidates, or the proxy's quality
    could be zero, it is not `established`: it warns, and has no threshold and no decisions.

    Args:
        archive: Past experiments.
        candidates: Use only these. All the others still inform the model.
        size: The units in a new test, as a multiple of those in the archive's median test.
        nonnegative: Give no metric a negative weight.
        cost: The north-star effect that a launch must exceed to pay. The proxy keeps it.
        probability: How sure of that to be. By default the expected effect must exceed it.
        seed: Fixes the posterior draws.
    """
    ShipRule(cost, probability).check()
    parts = gather_ingredients(archive, candidates, size, nonnegative, seed)
    weight = weighting.best_weights(parts.sigma.mean(0), parts.omega, nonnegative=nonnegative)
    if not weight.any():
        raise CannotRun(
            f"none of {listing(parts.metrics)} moves with {archive.north_star!r}, so no weight can "
            "be positive. Allow negative weights, or declare the metrics where lower is better."
        )
    model = EffectModel.of(parts.draws).through(parts.mixing)
    readings = parts.readings
    values = np.where(readings.seen[:, 1:], readings.effect[:, 1:], model.mean) @ weight
    proxy = Proxy(
        north_star=archive.north_star,
        metrics=parts.metrics,
        can_rank=parts.draws.verdict["can_rank"],
        reason=parts.draws.verdict["reason"],
        size=float(size),
        cost=float(cost),
        probability=None if probability is None else float(probability),
        weight=weight,
        quality=parts.quality(weight),
        span=np.array([values.min(), values.max()]),
        standard_error=parts.sd[1:],
        error_correlation=parts.correlation,
        knows_errors=bool(np.isfinite(readings.correlation[:, 0, 1:]).any()),
        model=model,
        experience=Experience.of(readings, distance(model, readings, parts.correlation)),
        recipes={
            name: _recipe(archive, name) for name in parts.metrics if name in archive.composites
        },
        lower_is_better=archive.settings.get("lower_is_better", []),
        relative=archive.settings.get("relative"),
    )
    if proxy.caveat:
        warnings.warn(proxy.caveat, ProxyWarning, stacklevel=2)
    return proxy


def _recipe(archive: Archive, composite: str) -> dict[str, float]:
    weights = archive.data["weights"].sel(composite=composite).to_series()
    return weights[weights != 0].to_dict()
