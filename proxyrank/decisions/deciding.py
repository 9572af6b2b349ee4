"""From a proxy's predictions to a decision on each new experiment."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import Archive, Array
from proxyrank.decisions.guardrails import Guardrails, objections
from proxyrank.decisions.matching import signs, spellings
from proxyrank.decisions.prediction import distance
from proxyrank.decisions.readings import Readings
from proxyrank.decisions.thresholds import ShipRule
from proxyrank.errors import listing
from proxyrank.progress import progress_bar

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy

SHIP, HOLD, BLOCKED, CANNOT_TELL, INVALID = "ship", "hold", "blocked", "cannot tell", "invalid"


def predict(
    proxy: "Proxy", new: Archive, rule: ShipRule, guardrails: Guardrails, use_north_star: bool
) -> xr.Dataset:
    """The result of `Proxy.predict`."""
    readings = proxy.read(new, north_star=use_north_star)
    parts = progress_bar(proxy.in_blocks(readings), label="Predicting")
    table = pd.concat(estimates(proxy, part, rule) for part in parts).set_axis(new.experiments)
    margin = table.pop("margin").to_numpy()
    table["decision"], table["reason"] = decide(proxy, new, readings, margin, guardrails)
    table.loc[proxy.fails_in(new), ["mean", "lower", "upper", "p_positive"]] = np.nan
    last = ["composite", "composite_se", "outside", "reason"]
    table = table[[*table.columns.drop(last), *last]]
    outside = table["outside"].to_numpy() != ""
    if invalid := {line.experiment: line.reason for line in new.invalid}:
        rows = pd.DataFrame({"decision": INVALID, "outside": "", "reason": pd.Series(invalid)})
        table = pd.concat([table, rows])
    return xr.Dataset(
        {name: ("experiment", np.array(column.tolist())) for name, column in table.items()},
        {"experiment": table.index.tolist()},
        {
            "north_star": proxy.north_star,
            "lower_is_better": proxy.lower_is_better,
            "rule": f"Ship when {rule.in_words(proxy.sign < 0)}.",
            "notes": _notes(proxy, new, readings),
            "warnings": _warnings(proxy, new, readings, outside),
        },
    )


def estimates(proxy: "Proxy", readings: Readings, rule: ShipRule) -> pd.DataFrame:
    """Each experiment's north-star effect as it is measured, and its `margin` under the rule."""
    gain = proxy.effect(readings)
    effect = gain._replace(centre=proxy.sign * gain.centre)
    far = distance(proxy.model, readings, proxy.error_correlation)
    composite = proxy.composite(readings)
    columns = {
        "mean": effect.mean,
        "lower": effect.quantile(0.05),
        "upper": effect.quantile(0.95),
        "p_positive": effect.probability_above(0),
        "composite": composite.effect[:, 1],
        "composite_se": composite.sd[:, 1],
        "outside": proxy.training.departures(readings, far, np.array(proxy.metrics)),
        "margin": rule.margin(gain),
    }
    return pd.DataFrame(columns)


def decide(
    proxy: "Proxy", new: Archive, readings: Readings, margin: Array, guardrails: Guardrails
) -> tuple[Array, Array]:
    """Each experiment's decision, and the reason for any that its own margin does not explain."""
    reason = out_of_scope(proxy, new, readings)
    if not proxy.established:
        reason[:] = "the proxy is not established"
    decision = np.where(reason != "", CANNOT_TELL, np.where(margin > 0, SHIP, HOLD)).astype(object)

    objection = objections(guardrails, proxy.settings, proxy.recipes, new)
    blocked = (decision == SHIP) & (objection != "")
    decision[blocked], reason[blocked] = BLOCKED, objection[blocked]

    arms = pd.Series(margin)[decision == SHIP]
    best = arms.groupby(new.parents[arms.index]).transform("idxmax")
    for k, winner in best[best != best.index].items():
        decision[k], reason[k] = HOLD, f"the arm {new.experiments[int(winner)]!r} ships instead"
    return decision, reason


def out_of_scope(proxy: "Proxy", new: Archive, readings: Readings) -> Array:
    """For each experiment, why the proxy does not apply to it; empty if it does."""
    used = (proxy.weight != 0) | (not proxy.nonnegative)
    reason = np.full(len(new.experiments), "", object)
    for failure in proxy.failures:
        reason[failure.may_cover(new)] = f"it has no {failure.attribute}; the proxy fails {failure}"
    for failure in proxy.failures:
        reason[failure.covers(new)] = f"the proxy fails {failure}"
    odd = proxy.training.in_other_units(readings) & used
    for k in np.flatnonzero(odd.any(1)):
        names = listing(np.compress(odd[k], proxy.metrics), 2)
        reason[k] = f"the standard error of {names} is far from any in the archive: check the units"
    measured = (readings.seen[:, 1:] & used).any(1) | readings.seen[:, 0]
    reason[~measured] = "none of the proxy's metrics was measured"
    return reason


def _notes(proxy: "Proxy", new: Archive, readings: Readings) -> list[str]:
    count, unknown = len(readings.effect), readings.unknown.any((1, 2)).sum()
    theirs, notes = spellings(proxy.metrics, new), []
    ours = signs(proxy.settings, theirs)
    differing = ours != signs(new.settings, theirs.values())
    for better, turned in {
        "lower": differing & (ours < 0),
        "higher": differing & (ours > 0),
    }.items():
        if turned.any():
            names = listing(np.compress(turned, list(theirs)))
            notes.append(f"As in the proxy's archive, {better} is taken as better for {names}.")
    if used := readings.seen[:, 0].sum():
        notes.append(
            f"The reading of {proxy.north_star!r} itself was used in {used} of {count} "
            "experiments, as an unbiased but noisy one."
        )
    if unknown and (proxy.knows_errors or used):
        remedy = "The archive's mean sampling-error correlations stand in for them."
        if not proxy.knows_errors:
            remedy = "So does the archive: the interval averages over the possible ones."
        notes.append(f"{unknown} of {count} experiments lack some covariances. {remedy}")
    return notes


def _warnings(proxy: "Proxy", new: Archive, readings: Readings, outside: Array) -> list[str]:
    missing, names = ~readings.seen[:, 1:] & (proxy.weight != 0), np.array(new.experiments)
    lacked = listing(np.array(proxy.metrics)[missing.any(0)], 3)
    cases = {
        "Outside the archive's range, so the prediction extrapolates": outside,
        f"Predicted without some of {lacked}": missing.any(1),
        "Used to choose this proxy, so no test of it": proxy.was_chosen_by(new, readings),
    }
    found = [f"{text}: {listing(names[k], 3)}." for text, k in cases.items() if k.any()]
    return [proxy.caveat, *found] if proxy.caveat else found
