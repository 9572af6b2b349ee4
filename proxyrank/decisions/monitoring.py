"""A saved proxy against the tests that came after it, by a test that may be repeated at will.

The null is the proxy's own predictive distribution of each measured north star, with the
uncertainty of its coefficients. The alternatives are that, from some test on, one metric's own
movement delivers nothing, or no reading does, or every effect is shifted; or that no reading
delivers in one area. A metric that has drifted gets more weight among them. The test is of the
north star given the readings, so weights that depend on the readings leave it valid.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax, logsumexp, softmax

from proxyrank.archive import Archive, Array
from proxyrank.decisions import sequential
from proxyrank.decisions.deciding import SHIP, decide, out_of_scope
from proxyrank.decisions.drift import UsualMovement
from proxyrank.decisions.guardrails import BOUND_Z
from proxyrank.decisions.readings import Readings
from proxyrank.decisions.residuals import Residuals, by_test
from proxyrank.io.groups import Group, areas, dates

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy

HOLDS, BROKEN, TOO_FEW = "holds", "broken", "too few"

# A sound proxy ever reaches this evidence with probability at most 1/20. Once a metric has
# drifted, which chance does at most once in 100, half as much is enough.
ALARM, DRIFT_ALARM, ALARM_AFTER_DRIFT = 20, 100, 10
# "Holds" takes this many tests, and a standard error below 1 on the share of a promise kept.
MIN_TESTS = 10
# The prior probability that a fault is in one metric, in all, in the mean, or in one area.
KINDS = np.array([0.5, 0.2, 0.15, 0.15])
# Normal priors: of the share of a promise that is lost, and of a shift in residual sds.
LOSS, SHIFT = (-0.9, 0.3), (0.0, 0.5)
MOST_AREAS = 12


class Evidence(NamedTuple):
    """Log Bayes factors after each test, and what the last of them blame."""

    broken: Array  # (test,)
    drift: Array  # (test, metric)
    blame: Array  # (metric,): the probability that the fault is there, if there is one
    area: Group | None  # if one is more to blame than not

    @property
    def drifted(self) -> Array:
        """(test, metric): whether it has drifted so far."""
        level = np.log(DRIFT_ALARM * self.drift.shape[1])
        return np.maximum.accumulate(self.drift) >= level

    @property
    def alarm(self) -> Array:
        """The evidence that raises the alarm at each test."""
        return np.where(self.drifted.any(1), ALARM_AFTER_DRIFT, ALARM)


def check(proxy: "Proxy", matured: Archive) -> xr.Dataset:
    """The result of `Proxy.check`."""
    archive, readings, notes = _eligible(proxy, matured)
    if not archive.experiments:
        return _nothing(proxy, notes)
    residuals = Residuals.of(proxy, readings)
    evidence, test = _evidence(proxy, archive, readings, residuals), archive.parents
    mature = np.isfinite(residuals.level)
    ships = decide(proxy, archive, readings, residuals.margin, proxy.guardrails)[0] == SHIP
    covered = np.abs(residuals.level - 0.5) <= 0.45

    count = len(set(test[mature]))
    information = np.nansum(by_test(residuals.link / residuals.sd, test) ** 2)
    status = HOLDS if count >= MIN_TESTS and information >= 1 else TOO_FEW
    if (evidence.broken >= np.log(evidence.alarm)).any():
        status = BROKEN
    launches = ships & mature
    delivered = float(residuals.delivered[launches].sum())
    # The shared error is estimated with the archive's means and slopes, whose errors all launches
    # have in common: each adds about 1/K of that estimate's variance.
    shared = np.linalg.norm((readings.effect[:, 0] - residuals.delivered)[launches])
    common = shared * np.sqrt(2 * launches.sum() / len(proxy.tests.fingerprints))
    reach = BOUND_Z * float(np.linalg.norm([*residuals.sd[launches], common]))
    by_experiment = {
        "promised": proxy.sign * residuals.promised,
        "delivered": proxy.sign * residuals.delivered,
        "residual": proxy.sign * residuals.score,
        "covered": np.where(mature, covered, np.nan),
        "ships": ships,
        "evidence": _capped_exp(evidence.broken)[test],
        "alarm": evidence.alarm[test],
    }
    by_metric = {
        "blame": evidence.blame if status == BROKEN else np.nan * evidence.blame,
        "drift_evidence": _capped_exp(evidence.drift.max(0)),
        "drifted": evidence.drifted[-1],
    }
    facts = {
        "status": status,
        "suspect": _suspect(proxy, evidence, status),
        "area": str(evidence.area) if status == BROKEN and evidence.area else "",
        "tests": len(set(test)),
        "matured": count,
        "launches": int(launches.sum()),
        "promised": float(residuals.promised[launches].sum()),
        "delivered": delivered,
        "delivered_lower": delivered - reach,
        "delivered_upper": delivered + reach,
        "coverage": float(covered[mature].mean()) if count else np.nan,
    }
    return _labelled(
        proxy, archive.experiments, dates(archive), by_experiment, by_metric, facts, notes
    )


def _eligible(proxy: "Proxy", given: Archive) -> tuple[Archive, Readings, list[str]]:
    """The experiments that can test the proxy, in order of date, and notes on the others."""
    readings = proxy.read(given, north_star=True)
    chose = np.isin(given.parents, given.parents[proxy.was_chosen_by(given, readings)])
    reasons = out_of_scope(proxy, given, readings.without_north_star())
    reasons[chose] = "they chose the proxy"
    counts = pd.Series(reasons[reasons != ""]).value_counts()
    notes = [f"{count} comparisons do not count: {why}." for why, count in counts.items()]
    if not proxy.established:
        notes.append(f"Only its predictions are checked. {proxy.caveat}")
    order = np.argsort(dates(given), kind="stable")
    order = order[reasons[order] == ""]
    return given.take(order), readings.take(order), notes


def _evidence(
    proxy: "Proxy", archive: Archive, readings: Readings, residuals: Residuals
) -> Evidence:
    count, test = len(proxy.metrics), archive.parents
    usual = proxy.movement or UsualMovement.normal(count, len(proxy.tests.fingerprints))
    seen = readings.seen[:, 1:]
    score = by_test(np.where(seen, residuals.movements.score, np.nan), test)
    drift = usual.log_evidence(np.nan_to_num(score), np.isfinite(score))

    places = list(areas(archive, 1))[:MOST_AREAS]
    masks = np.zeros((MOST_AREAS, len(test)))  # with room for the areas that are yet to appear
    for mask, place in zip(masks, places, strict=False):
        mask[:] = place.covers(archive)
    factors = _log_factors(proxy, residuals, test, masks)
    _, start_weight = sequential.starts(len(factors))
    kind = np.r_[
        np.full(count, KINDS[0] / count), KINDS[1:3], np.full(MOST_AREAS, KINDS[3] / MOST_AREAS)
    ]
    prior = np.log(kind[:, None] * start_weight) + np.zeros(factors.shape)
    prior[:, :count] += np.logaddexp(0, drift) - np.log(2)  # a fault need not show as drift

    before = np.concatenate([np.zeros_like(factors[:1]), factors[:-1]])
    steps = logsumexp(log_softmax(prior + before, axis=(1, 2)) + factors - before, axis=(1, 2))
    by_metric = logsumexp(drift + np.log(start_weight), axis=2)
    # A metric can drift harmlessly, so in the blame no drift counts for more than an alarm.
    drifting = np.logaddexp(0, by_metric[-1])
    last = logsumexp(factors[-1] + np.log(kind[:, None] * start_weight), axis=1)
    last[:count] += drifting * min(1, np.log(DRIFT_ALARM) / drifting.max())
    blame = softmax(last)
    blamed = [p for p, share in zip(places, blame[count + 2 :], strict=False) if share > 0.5]
    parts = np.abs(proxy.weight) * np.sqrt(np.diag(proxy.model.covariance))
    in_metrics = blame[:count] + blame[count] * parts / parts.sum()  # a fault in all is shared out
    return Evidence(np.cumsum(steps), by_metric, in_metrics, next(iter(blamed), None))


def _log_factors(proxy: "Proxy", residuals: Residuals, test: Array, places: Array) -> Array:
    """From the north star: (test, alternative, start). A test yet to mature changes nothing."""

    def standardized(*columns: Array) -> Array:
        return np.nan_to_num(by_test(np.column_stack(columns) / residuals.sd[:, None], test))

    link, true = residuals.link, residuals.movements.true
    shift = np.full(
        len(link), np.hypot(proxy.model.residual_variance**0.5, proxy.north_star_error or 0)
    )
    regressors = standardized(residuals.by_metric, link, shift, *(link * place for place in places))
    after, weight = sequential.starts(len(regressors))
    priors = np.array([LOSS] * (true.shape[1] + 1) + [SHIFT] + [LOSS] * len(places))
    factors = sequential.log_bayes_factors(
        np.nan_to_num(by_test(residuals.score, test)),
        standardized(np.ones(len(link)), true),
        proxy.model.coefficient_covariance,
        (regressors[:, :, None] * after[:, None]).reshape(len(after), -1),
        *priors.repeat(len(weight), axis=0).T,
    )
    return factors.reshape(len(after), -1, len(weight))


def _suspect(proxy: "Proxy", evidence: Evidence, status: str) -> str:
    """The metric most to blame for a break, if metrics are; or else the one that drifted most."""
    if status == BROKEN:
        return proxy.metrics[evidence.blame.argmax()] if evidence.blame.sum() > 0.5 else ""
    return proxy.metrics[evidence.drift.max(0).argmax()] if evidence.drifted.any() else ""


def _capped_exp(log: Array) -> Array:
    return np.exp(np.minimum(log, 700))


def _nothing(proxy: "Proxy", notes: list[str]) -> xr.Dataset:
    """The result when no experiment counts."""
    columns = ("promised", "delivered", "residual", "covered", "evidence", "alarm")
    by_experiment = dict.fromkeys(columns, np.zeros(0)) | {"ships": np.zeros(0, bool)}
    unknown = np.full(len(proxy.metrics), np.nan)
    by_metric = {"blame": unknown, "drift_evidence": unknown, "drifted": unknown > 0}
    facts = {"status": TOO_FEW, "suspect": "", "area": "", "tests": 0, "matured": 0, "launches": 0}
    figures = ("promised", "delivered", "delivered_lower", "delivered_upper", "coverage")
    facts |= dict.fromkeys(figures, np.nan)
    return _labelled(
        proxy, [], np.zeros(0, "datetime64[D]"), by_experiment, by_metric, facts, notes
    )


def _labelled(
    proxy: "Proxy",
    experiments: list[str],
    days: Array,
    by_experiment: dict[str, Array],
    by_metric: dict[str, Array],
    facts: dict[str, Any],
    notes: list[str],
) -> xr.Dataset:
    variables = {name: ("experiment", values) for name, values in by_experiment.items()}
    variables |= {name: ("metric", values) for name, values in by_metric.items()}
    coords: dict[str, Any] = {"experiment": experiments, "metric": proxy.metrics}
    if not np.isnat(days).all():
        coords["date"] = ("experiment", days)
    names = {"north_star": proxy.north_star, "lower_is_better": proxy.lower_is_better}
    return xr.Dataset(variables, coords, facts | names | {"notes": notes})
