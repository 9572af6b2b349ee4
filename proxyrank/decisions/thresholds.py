"""The reading of a composite above which a launch pays."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from proxyrank.archive import Array
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.mixture import Mixture
from proxyrank.decisions.prediction import north_star_effect
from proxyrank.decisions.readings import Readings
from proxyrank.errors import InputError

STEPS = 200


class ShipRule(NamedTuple):
    """Ship when the north star's gain exceeds `cost`: in expectation, or with a `probability`."""

    cost: float = 0.0
    probability: float | None = None

    def check(self) -> "ShipRule":
        if not np.isfinite(self.cost):
            raise InputError(f"the cost is {self.cost}. Give a number, in the north star's units.")
        if self.probability is not None and not 0 < self.probability < 1:
            raise InputError(f"the probability is {self.probability:g}. Give one between 0 and 1.")
        return self

    def margin(self, effect: Mixture) -> Array:
        """Positive where the rule ships."""
        if self.probability is None:
            return effect.mean - self.cost
        return effect.probability_above(self.cost) - self.probability

    def in_words(self, lower_is_better: bool = False) -> str:
        gain = "fall in the north star" if lower_is_better else "north-star effect"
        if self.probability is None:
            return f"the expected {gain} exceeds {self.cost:g}"
        return f"the {gain} exceeds {self.cost:g} with probability {self.probability:g}"


class Threshold(NamedTuple):
    """Ship when the composite reads above `value`. That is None if no threshold exists."""

    value: float | None
    reason: str


def given_composite(model: EffectModel, sd: float, values: Array) -> Mixture:
    """τ_y at each reading of the model's one metric, whose standard error is `sd`."""
    effect = np.column_stack([np.nan * values, values])
    identity = np.broadcast_to(np.eye(2), (len(values), 2, 2))
    return north_star_effect(model, Readings(effect, 0 * effect + sd, identity), identity)


def find_threshold(
    model: EffectModel, sd: float, span: Array, rule: ShipRule, lower_is_better: bool
) -> Threshold:
    """The lowest reading from which the rule ships all the way to the top of `span`."""

    def margin(values: Array | float) -> Array:
        return rule.margin(given_composite(model, sd, np.atleast_1d(values)))

    values, words = np.linspace(span[0], span[1], STEPS), rule.in_words(lower_is_better)
    held = np.flatnonzero(margin(values) <= 0)
    if len(held) == 0:
        reason = f"At every reading of the proxy that the archive has seen, {words}."
        return Threshold(float(span[0]), f"{reason} The threshold is the lowest of them.")
    if held[-1] == STEPS - 1:
        reason = f"not even the archive's highest reading of the proxy, {span[1]:.3g}, shows"
        return Threshold(None, f"No threshold exists: {reason} that {words}.")
    low, high = values[held[-1] : held[-1] + 2]
    value = brentq(lambda point: margin(point)[0], low, high, xtol=1e-9 * (high - low))
    return Threshold(value, f"Ship when the proxy reads above {value:.3g}: there, {words}.")
