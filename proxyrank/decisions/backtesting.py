"""What each ship rule would have earned, by the cumulative return of Chou et al. 2025.

Two separations keep it honest. An experiment is judged by a proxy chosen on other experiments, and
its payoff is read on other units than its decision.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import Archive, Array
from proxyrank.decisions.choice import choose
from proxyrank.decisions.folds import Fold, leave_each_fold_out
from proxyrank.decisions.proxy import Proxy, ProxyWarning
from proxyrank.decisions.readings import Readings
from proxyrank.decisions.thresholds import ShipRule
from proxyrank.diagnostics import resampling
from proxyrank.diagnostics.holdout import MIN_PARENTS
from proxyrank.diagnostics.needs import CannotRun, need_covariances
from proxyrank.errors import need_count, need_seed
from proxyrank.estimators import CRITICAL_Z
from proxyrank.io.naming import find_name
from proxyrank.progress import progress_bar
from proxyrank.scoring import BASELINE, score_estimates

PROXY_RULES = ["prediction", "prediction with north star", "composite above threshold"]
INCUMBENT_RULES = ["incumbent positive", "incumbent significant"]
RULES = [
    *PROXY_RULES,
    *INCUMBENT_RULES,
    "north star above cost",
    "north star significant",
    "shipping everything",
]
RESAMPLES = 2000

# If experiment i helps to choose the rule that judges j, then j helps to choose i's. Their gains
# covary, which resampling with the fits held fixed misses. Over pairs, that at most doubles the
# variance, so every interval that involves a fitted rule is this much wider.
WIDENING = np.sqrt(2)


def backtest(
    archive: Archive,
    *,
    incumbent: str | None = None,
    cost: float = 0.0,
    probability: float | None = None,
    candidates: Sequence[str] | None = None,
    nonnegative: bool = False,
    splits: int = 10,
    seed: int = 0,
) -> xr.Dataset:
    """Replay the archive under `choose`'s ship rules, and under the usual alternatives.

    Args:
        incumbent: The proxy in use today. By default, each split's leader under `ols_r`.
        cost, probability: As for `choose`. Every launch is charged the cost.
        candidates, nonnegative: As for `choose`, which is run afresh in each split.
        splits: The groups of experiments. Each is judged by what the others chose.

    Returns:
        By `rule`: the number of `ships`; the north star's `total_return`, net of costs; the
        `gain_per_ship`; and the `gap` in total return to the `prediction` rule. The last three
        have 90% intervals over experiments, `…_lower` and `…_upper`. `attrs["notes"]` says how
        to read them.
    """
    rule = ShipRule(cost, probability).check()
    need_count("splits", splits, 2)
    need_covariances(archive)
    if incumbent is not None:
        incumbent = find_name(incumbent, archive.candidates, "candidate", "the archive")
    rng = np.random.default_rng(need_seed(seed))
    folds = leave_each_fold_out(archive, rng)
    payoff = np.array([fold.payoff for fold in folds]) - cost
    judged = np.isfinite(payoff).all(0)
    parents = pd.factorize(archive.parents[judged])[0]
    if (count := len(set(parents))) < MIN_PARENTS:
        raise CannotRun(f"a backtest takes {MIN_PARENTS} experiments, and the archive has {count}.")
    splits = min(splits, count)
    group = pd.Series((rng.permutation(count) % splits)[parents]).groupby(archive.parents[judged])
    split_of = group.first().reindex(archive.parents).to_numpy()

    margins, unresolved = np.full((len(RULES), *payoff.shape), np.nan), 0
    for split in progress_bar(range(splits), label="Backtesting"):
        past, held = archive.take(split_of != split), np.flatnonzero(split_of == split)
        with warnings.catch_warnings(action="ignore", category=ProxyWarning):
            size = 1 - 1 / len(folds)
            proxy = choose(
                past, candidates=candidates, size=size, nonnegative=nonnegative, seed=seed
            )
        unresolved += not proxy.established
        rival = incumbent or _leader(past)
        margins[:, :, held] = _margins(archive, folds, held, proxy, rival, rule)

    ships = _one_arm_each(margins[..., judged], parents)
    fitted = np.isin(RULES, PROXY_RULES + ([] if incumbent else INCUMBENT_RULES))
    result = _returns(ships.mean(1), (ships * payoff[:, judged]).mean(1), fitted, parents, rng)
    notes = _notes(archive, len(folds), incumbent, int((~judged).sum()))
    if unresolved:
        notes.append(
            f"In {unresolved} of {splits} splits the proxy was not established. There the "
            "prediction is followed all the same, and the threshold rule ships nothing."
        )
    facts = {"experiments": count, "splits": splits, "cost": cost, "north_star": archive.north_star}
    return result.assign_attrs(facts, notes=notes)


def _leader(archive: Archive) -> str:
    scores = score_estimates(archive.estimates, BASELINE)
    return archive.candidates[np.nan_to_num(scores, nan=-np.inf).argmax()]


def _margins(
    archive: Archive, folds: list[Fold], held: Array, proxy: Proxy, rival: str, rule: ShipRule
) -> Array:
    """By how much each of the `RULES` would ship, (rule, fold, experiment)."""
    threshold, found = proxy.threshold(*rule).value, []
    for fold in folds:
        rest = fold.rest.take(held)
        readings = Readings.of(archive, [archive.north_star, *proxy.metrics], rest)
        usual = Readings.of(archive, [archive.north_star, rival], rest)
        (y, x), (y_sd, x_sd) = usual.effect.T, usual.sd.T
        found.append(
            [
                rule.margin(proxy.effect(readings.without_north_star())),
                rule.margin(proxy.effect(readings)),
                proxy.composite(readings) - (np.inf if threshold is None else threshold),
                x,
                x / x_sd - CRITICAL_Z,
                y - rule.cost,
                (y - rule.cost) / y_sd - CRITICAL_Z,
                np.ones(len(held)),
            ]
        )
    return np.swapaxes(found, 0, 1)


def _one_arm_each(margins: Array, parents: Array) -> Array:
    """Each arm's chance to ship. Of arms that share a control, one of the best ships at most."""
    rows = pd.DataFrame(margins.reshape(-1, len(parents)).T)
    best = (rows == rows.groupby(parents).transform("max")) & (rows > 0)
    chance = best / best.groupby(parents).transform("sum").clip(lower=1)
    return chance.to_numpy(float).T.reshape(margins.shape)


def _returns(
    ships: Array, gains: Array, fitted: Array, parents: Array, rng: np.random.Generator
) -> xr.Dataset:
    """From each experiment's part in them, (rule, experiment), and which rules were `fitted`."""

    def totals(counts: Array) -> dict[str, Array]:
        total, launches = counts @ gains.T, counts @ ships.T
        per_ship = total / np.where(launches > 0, launches, np.nan)
        return {"total_return": total, "gain_per_ship": per_ship, "gap": total - total[..., :1]}

    columns = {"ships": ships.sum(1)}
    resampled = totals(resampling.bootstrap(parents, RESAMPLES, rng))
    for name, value in totals(np.ones(len(parents))).items():
        widening = np.where(fitted | (name == "gap"), WIDENING, 1)
        lower, upper = value + widening * (resampling.quantiles(resampled[name]) - value)
        columns |= {name: value, f"{name}_lower": lower, f"{name}_upper": upper}
    return xr.Dataset({name: ("rule", values) for name, values in columns.items()}, {"rule": RULES})


def _notes(archive: Archive, folds: int, incumbent: str | None, unjudged: int) -> list[str]:
    notes = [
        f"Each decision sees {1 - 1 / folds:.0%} of an experiment's units, and its payoff is read "
        "on the rest. A rule that sees them all should earn somewhat more.",
        f"The incumbent is {incumbent!r}. If it was picked on these experiments, they flatter it."
        if incumbent
        else f"The incumbent is each split's leader under {BASELINE}.",
    ]
    if archive.folds is None:
        source = archive.settings.get("covariance_source", "given as arrays")
        notes.append(
            "The folds are synthetic, so the payoffs are free of shared error only if the sampling "
            f"covariances are right (source: {source})."
        )
    if unjudged:
        notes.append(
            f"{unjudged} experiments lack the north star in some fold, and are not judged."
        )
    return notes
