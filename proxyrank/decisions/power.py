"""How large a test must be to show a north-star gain through a proxy, and without one.

A test detects a gain when its composite is significantly above zero. Changes with the same gain δ
move the composite by different amounts, c | δ ~ N(m, v) at each effect scale, so

    power = E Φ((m - z se) / √(v + se²))

As the standard error shrinks this tends to P(c > 0 | δ), which is below 1 for an imperfect proxy.
The north star itself has m = δ and v = 0.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.special import ndtri

from proxyrank.archive import Array
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.mixture import Mixture
from proxyrank.errors import InputError

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy

# More units have stopped helping once the power is this near its ceiling.
NEAR_CEILING = 0.02
# Sizes and effects are searched for among these multiples of the usual.
MULTIPLES = np.logspace(-8, 8, 65)


class Measure(NamedTuple):
    """What a test reads: the composite, or the north star."""

    true_effect: Callable[[float], Mixture]  # its distribution, given the north star's gain
    standard_error: float  # in the archive's median test
    z: float

    def power(self, gain: float, size: float) -> float:
        true, se = self.true_effect(gain), self.standard_error / np.sqrt(size)
        reading = true._replace(variance=true.variance + se**2)
        return float(reading.probability_above(self.z * se)[0])

    def size_for(self, gain: float, power: float) -> float:
        return _first_reaching(lambda size: self.power(gain, size), power, MULTIPLES)

    def smallest_gain(self, size: float, power: float) -> float:
        gains = self.standard_error * MULTIPLES
        return _first_reaching(lambda gain: self.power(gain, size), power, gains)


def composite_given_gain(model: EffectModel, gain: float) -> Mixture:
    """The true effect on the model's one metric, in changes whose true north-star gain is given."""
    scale, log_prior = model.scale_prior()
    own, shift = scale * model.covariance[0, 0], gain - model.coefficients[0]
    shared = own * model.slope[0]
    total = own * model.slope_moments[0, 0] + scale * model.residual_variance
    total += model.coefficient_covariance[0, 0]
    log_weight = log_prior - (shift**2 / total + np.log(total)) / 2
    parts = log_weight, model.mean[0] + shared / total * shift, own - shared**2 / total
    return Mixture(*np.array(parts)[:, None])


def power_analysis(
    proxy: "Proxy",
    effect: float | None,
    *,
    size: float | None,
    units: float | None,
    power: float,
    alpha: float,
    units_per_day: float | None,
    median_units: float | None,
) -> xr.Dataset:
    """The result of `Proxy.power`."""
    if not proxy.established:
        raise InputError(f"there is no proxy to plan a test with. {proxy.caveat}")
    amounts = {"effect": effect, "size": size, "units": units, "units_per_day": units_per_day}
    _check(power, alpha, **amounts, median_units=median_units)
    median = median_units or (proxy.units or np.nan) / proxy.size
    if (units or units_per_day) and np.isnan(median):
        raise InputError(
            "the proxy does not know how many units its archive's tests had. Give those in the "
            "median test with `--median-units`, in Python `median_units=`."
        )
    if size and units:
        raise InputError("`size` and `units` both say how large the test is. Give one of them.")
    size = units / median if units else size or proxy.size
    measures, rows = _measures(proxy, -float(ndtri(alpha / 2))), []
    for measure in measures.values():
        row = {"smallest_effect": measure.smallest_gain(size, power)}
        if effect:
            needed = measure.size_for(effect, power)
            row |= {"size": needed, "units": needed * median, "power": measure.power(effect, size)}
            row["days"] = needed * median / (units_per_day or np.nan)
        planned = row["size"] if effect and np.isfinite(row["size"]) else size
        rows.append(row | {"false_alarm": measure.power(0, planned)})

    own, endless = measures["proxy"], MULTIPLES[-1]
    gain = effect or rows[0]["smallest_effect"]
    ceiling = own.power(gain, endless) if np.isfinite(gain) else np.nan
    enough = own.size_for(gain, ceiling - NEAR_CEILING) if np.isfinite(gain) else np.nan
    facts = {
        "north_star": proxy.north_star,
        "effect": effect or np.nan,
        "target_power": power,
        "alpha": alpha,
        "given_size": size,
        "given_units": size * median,
        "given_days": size * median / (units_per_day or np.nan),
        "ceiling": ceiling,
        "enough_size": enough,
        "enough_units": enough * median,
        "floor": own.smallest_gain(endless, power),
    }
    unrecorded = "This proxy's file lacks the north star's standard error: choose it again."
    columns = {name: ("measure", [row[name] for row in rows]) for name in rows[0]}
    notes = [] if "north star" in measures else [unrecorded]
    return xr.Dataset(columns, {"measure": list(measures)}, facts | {"notes": notes})


def _measures(proxy: "Proxy", z: float) -> dict[str, Measure]:
    model, to_median = proxy.composite_model, np.sqrt(proxy.size)

    def exactly(gain: float) -> Mixture:
        return Mixture(*np.array([[[0.0]], [[gain]], [[0.0]]]))

    se = proxy.composite_error * to_median
    found = {"proxy": Measure(lambda gain: composite_given_gain(model, gain), se, z)}
    if proxy.north_star_error is not None:
        found["north star"] = Measure(exactly, proxy.north_star_error * to_median, z)
    return found


def _first_reaching(function: Callable[[float], float], target: float, grid: Array) -> float:
    """The least argument at which the function reaches the target; infinite if it never does."""
    for i, point in enumerate(grid):
        if function(point) >= target:
            low = grid[i - 1]
            return brentq(lambda x: function(x) - target, low, point, xtol=1e-9 * low) if i else 0.0
    return np.inf


def _check(power: float, alpha: float, **amounts: float | None) -> None:
    if not 0 < alpha < power < 1:
        raise InputError(
            f"the power is {power:g} and alpha is {alpha:g}. Give shares between 0 and 1, with the "
            "power the larger, such as 0.8 and 0.05."
        )
    for name, amount in amounts.items():
        if amount is not None and not 0 < amount < np.inf:
            hint = ": the size of the gain, whichever way is better" if name == "effect" else ""
            raise InputError(f"`{name}` is {amount:g}. Give a positive number{hint}.")
