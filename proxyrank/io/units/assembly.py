"""From the moments of every arm and fold to an Archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array, Cause, Exclusion
from proxyrank.archive.checks import CORRELATION_SLACK
from proxyrank.errors import InputError
from proxyrank.io import entries
from proxyrank.io.contrast import Arm, Contrast, compare
from proxyrank.io.units import integrity
from proxyrank.io.units.moments import Moments, pool
from proxyrank.io.units.plan import Metrics
from proxyrank.io.units.tally import Tally

MIN_FOLD_UNITS = 2


@dataclass(frozen=True)
class Analysis:
    """How arms are compared."""

    control: object
    metrics: Metrics
    signs: Array
    clustered: bool
    has_ids: bool
    need_north_star: bool
    relative: bool
    min_units: int
    max_effect: float | None
    allocation: integrity.Allocation | None


def assemble(
    by_fold: Moments, tally: Tally, analysis: Analysis, settings: dict[str, Any], where: str
) -> Archive:
    if not by_fold.keys:
        raise InputError(f"{where} has no rows with an experiment and an arm. Add some.")
    moments = pool([by_fold], lambda key: (key[0], key[1], 0))
    sizes = pd.Series(moments.size, pd.MultiIndex.from_tuples([key[:2] for key in moments.keys]))
    control = entries.find_control(analysis.control, list(sizes.index.unique(1)), where)
    ratio_p = integrity.sample_ratio(sizes, analysis.allocation)
    pairs, ledger = _comparisons(sizes, control, ratio_p)
    ledger = [*analysis.metrics.skipped, *tally.exclusions(), *ledger]
    _refuse_nothing(len(pairs), ledger, where)
    parents, arms = map(list, zip(*pairs, strict=True))
    names, metrics = entries.entry_names(parents, arms), analysis.metrics.names

    def both_arms(source: Moments, fold: int = 0) -> tuple[Arm, Arm]:
        treatment = source.arm([(parent, arm, fold) for parent, arm in pairs])
        return treatment, source.arm([(parent, control, fold) for parent in parents])

    whole = both_arms(moments)
    contrast = _contrast(whole, analysis, analysis.min_units)
    faults = _faults(contrast, whole[1], _infinite(tally, pairs, control, analysis), analysis)
    effect = np.where(np.logical_or.reduce(list(faults.values())), np.nan, contrast.effect)
    awaited = not analysis.need_north_star and not moments.units[:, 0].any()
    listed = slice(1 if awaited else 0, None)  # a north star that is yet to come is no exclusion
    faults = {reason: cells[:, listed] for reason, cells in faults.items()}
    ledger += entries.excluded_cells(faults, names, metrics[listed])
    kept = np.flatnonzero(~np.isnan(effect).all(axis=1))
    _refuse_nothing(len(kept), ledger, where)

    counts = [sizes.loc[pairs].to_numpy(), sizes.loc[[(p, control) for p in parents]].to_numpy()]
    gap, attrition_p = integrity.attrition(*_losses(whole, counts, analysis.clustered))
    attributes = {
        "parent": parents,
        "arm": arms,
        "treatment_units": counts[0].astype(int),
        "control_units": counts[1].astype(int),
        "sample_ratio_p": ratio_p[parents],
        "attrition_gap": gap,
        "attrition_p": attrition_p,
    }
    for name, values in tally.attributes().items():
        attributes[name] = values[parents].to_numpy(None if name == "date" else str)
    findings = [integrity.ratio_finding(ratio_p)]
    if not awaited:
        kept_names = [names[k] for k in kept]
        findings.append(integrity.attrition_finding(gap[kept], attrition_p[kept], kept_names))
    if not analysis.has_ids:
        findings.append(integrity.WITHOUT_IDS)
    archive = Archive.from_arrays(
        effect[kept],
        contrast.covariance[kept],
        metrics=metrics,
        north_star=metrics[0],
        experiments=[names[k] for k in kept],
        attributes={name: np.asarray(values)[kept] for name, values in attributes.items()},
        exclusions=ledger,
        settings=settings | {"control": control, "integrity": findings},
    )
    if settings["folds"] < 2:
        return archive
    folds = [
        _contrast(both_arms(by_fold, fold), analysis, MIN_FOLD_UNITS)
        for fold in range(settings["folds"])
    ]
    return archive.with_folds(
        [fold.effect[kept] for fold in folds], [fold.covariance[kept] for fold in folds]
    )


def _comparisons(
    sizes: pd.Series, control: str, ratio_p: pd.Series
) -> tuple[list[tuple[str, str]], list[Exclusion]]:
    """The (experiment, treatment arm) pairs to compare, and the experiments that give none."""
    pairs, ledger = [], []
    for experiment, keys in groupby(sizes.index, itemgetter(0)):
        arms = [arm for _, arm in keys]
        if control not in arms:
            ledger.append(
                Exclusion(experiment, "", f"there is no control arm {control!r}", Cause.MISSING_ARM)
            )
        elif len(arms) == 1:
            ledger.append(Exclusion(experiment, "", "there is no treatment arm", Cause.MISSING_ARM))
        elif ratio_p[experiment] < integrity.THRESHOLD:
            split = ", ".join(f"{arm}: {sizes[experiment, arm]:.0f}" for arm in arms)
            reason = f"sample-ratio mismatch, p = {ratio_p[experiment]:.1g} ({split})"
            ledger.append(Exclusion(experiment, "", reason, Cause.SAMPLE_RATIO))
        else:
            pairs += [(experiment, arm) for arm in arms if arm != control]
    return pairs, ledger


def _contrast(arms: tuple[Arm, Arm], analysis: Analysis, min_units: int) -> Contrast:
    """The metrics' effects, signed so that higher is better."""
    metrics, signs = analysis.metrics, analysis.signs
    effect, covariance, faults = compare(
        *(arm.with_ratios(metrics.denominators) for arm in arms),
        min_units=min_units,
        covariates=metrics.covariates,
        relative=analysis.relative,
    )
    shown = slice(len(signs))
    return Contrast(
        effect[:, shown] * signs,
        covariance[:, shown, shown] * np.outer(signs, signs),
        {reason: cells[:, shown] for reason, cells in faults.items()},
    )


def _faults(
    contrast: Contrast, control: Arm, infinite: Array, analysis: Analysis
) -> dict[str, Array]:
    faults = {"a unit's value is infinite": infinite} | {
        reason.replace("units", "clusters") if analysis.clustered else reason: cells & ~infinite
        for reason, cells in contrast.faults.items()
    }
    reason = "its units' values move exactly with the north star's here, which would sway any fit"
    faults[reason] = _exactly_tied(contrast) & ~infinite
    if analysis.max_effect is not None:
        control, shown = control.with_ratios(analysis.metrics.denominators), len(analysis.signs)
        scale = np.abs(control.mean[:, :shown]) if analysis.relative else 1
        large = np.abs(contrast.effect) * scale > analysis.max_effect * control.sd[:, :shown]
        reason = f"the effect exceeds {analysis.max_effect:g} control standard deviations"
        faults[reason] = large & ~infinite
    return faults


def _exactly_tied(contrast: Contrast) -> Array:
    """Cells with a sampling-error correlation of ±1, in a metric that mostly has another.

    It happens by chance among a few binary outcomes, and leaves a Gaussian likelihood unbounded.
    """
    variance = np.diagonal(contrast.covariance, axis1=1, axis2=2)
    product = variance * variance[:, :1]
    paired = (product > 0) & ~np.isnan(contrast.effect + contrast.effect[:, :1])
    tied = paired & (np.abs(contrast.covariance[:, 0]) > (1 - CORRELATION_SLACK) * np.sqrt(product))
    return tied & (2 * tied.sum(axis=0) < paired.sum(axis=0))


def _infinite(
    tally: Tally, pairs: Sequence[tuple[str, str]], control: str, analysis: Analysis
) -> Array:
    """Cells in which either arm has an infinite value in a column that the metric uses."""
    terms = analysis.metrics.terms[: len(analysis.signs)]
    cells = np.zeros((len(pairs), len(terms)), bool)
    for experiment, arm, column in tally.infinite:
        affected = [parent == experiment and arm in (own, control) for parent, own in pairs]
        cells |= np.outer(affected, [column in term for term in terms])
    return cells


def _losses(arms: tuple[Arm, Arm], counts: list[Array], clustered: bool) -> list[Arm]:
    if clustered:
        return [
            Arm(arm.units[:, -1:], arm.weight[:, -1:], arm.mean[:, -1:], arm.scatter[:, -1:, -1:])
            for arm in arms
        ]
    return [integrity.lost_share(n, arm.units[:, 0]) for arm, n in zip(arms, counts, strict=True)]


def _refuse_nothing(count: int, ledger: list[Exclusion], where: str) -> None:
    if not count:
        reasons = pd.Series([line.reason for line in ledger if line.experiment])
        raise InputError(
            f"{where}: no experiment is left; the commonest reason is that {reasons.mode()[0]}. "
            "Check the experiment, arm and cluster columns, the control and the allocation."
        )
