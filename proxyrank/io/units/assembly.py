"""From the moments of every arm and fold to an Archive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array, Cause, Exclusion, Fault, Settings
from proxyrank.archive.checks import CORRELATION_SLACK
from proxyrank.errors import InputError
from proxyrank.io import entries, naming
from proxyrank.io.contrast import Arm, Contrast, compare
from proxyrank.io.units import allocation, blanks, strata
from proxyrank.io.units.moments import Moments, pool
from proxyrank.io.units.plan import Labels, Metrics
from proxyrank.io.units.tally import Tally
from proxyrank.io.units.unnamed_units import WITHOUT_IDS

MIN_FOLD_UNITS = 2
INFINITE = Fault("a unit's value is infinite", Cause.INFINITE)
NOT_MEASURED = Fault("no unit has a value for this metric", Cause.NOT_MEASURED)
TIED = Fault(
    "its units' values move exactly with the north star's here, which would sway any fit",
    Cause.TIED,
)

Pairs = Sequence[tuple[str, str]]  # (experiment, treatment arm)


@dataclass(frozen=True)
class Analysis:
    """How arms are compared."""

    labels: Labels
    metrics: Metrics
    settings: Settings
    allocation: allocation.Allocation | None
    min_units: int
    folds: int
    need_north_star: bool
    from_rows: bool  # or from a table of moments

    @property
    def signs(self) -> Array:
        return np.where(np.isin(self.metrics.names, self.settings.lower_is_better or ()), -1, 1)


def assemble(by_fold: Moments, tally: Tally, analysis: Analysis, where: str) -> Archive:
    labels, metrics = analysis.labels, analysis.metrics.names
    moments = pool([by_fold], lambda key: key._replace(fold=0))
    sizes = _arm_sizes(moments, where)
    arm_names = list(dict.fromkeys(arm for arms in sizes.values() for arm in arms))
    control = entries.find_control(labels.control, arm_names, where)
    pairs, ratio_p, ledger = allocation.find_comparisons(sizes, control, analysis.allocation)
    ledger = [*analysis.metrics.skipped, *entries.unassigned_rows(tally.unassigned), *ledger]
    _refuse_nothing(len(pairs), ledger, where)
    parents, arms = map(list, zip(*pairs, strict=True))
    names = entries.entry_names(parents, arms)
    counts = np.array([(sizes[name][arm], sizes[name][control]) for name, arm in pairs], int)

    pairing = strata.Pairing.of(moments.keys, pairs, control)
    whole = pairing.arms(moments)
    contrast = _contrast(whole, analysis, analysis.min_units)
    blank = blanks.compare_blanks(moments, pairing, labels.clustered)
    described = tally.attributes(labels.attributes_asked)
    faults = _first_only(
        _changed_split(tally, described, pairs, control, analysis)
        | {INFINITE: _infinite(tally, pairs, control, analysis)}
        | _unmeasured(whole, counts, analysis)
        | _uncomputable(contrast, analysis)
        | _uneven_blanks(blank, parents, analysis)
        | _flattened_by_caps(parents, analysis)
        | {TIED: _exactly_tied(contrast)}
        | _too_large(contrast, whole[1], analysis)
    )
    effect = np.where(np.logical_or.reduce(list(faults.values())), np.nan, contrast.effect)
    if labels.strata:
        faults[strata.UNPAIRED] = pairing.unpaired(moments)[:, : len(metrics)] & ~np.isnan(effect)
    awaited = not analysis.need_north_star and not moments.units[:, 0].any()
    listed = slice(1 if awaited else 0, None)  # a north star that is yet to come is no exclusion
    faults = {fault: cells[:, listed] for fault, cells in faults.items()}
    ledger += entries.excluded_cells(faults, names, metrics[listed])
    kept = np.flatnonzero(~np.isnan(effect).all(axis=1))
    _refuse_nothing(len(kept), ledger, where)

    treated, controls = (arm.units[:, : len(metrics)] for arm in whole)
    attributes = {
        "parent": parents,
        "arm": arms,
        "treatment_units": counts[:, 0],
        "control_units": counts[:, 1],
        "sample_ratio_p": ratio_p[parents],
        "attrition_gap": blank.gap[:, 0],
        "attrition_p": blank.p[:, 0],
    } | entries.design(treated, controls, contrast.control_share, ~np.isnan(effect))
    for name, values in described.items():
        if isinstance(values, Exclusion):
            ledger.append(values)
        else:
            attributes[name] = values[parents].to_numpy(None if name == "date" else str)
    findings = [allocation.finding(ratio_p)]
    if not awaited:
        findings.append(blanks.finding(blank.gap[:, 0], blank.p[:, 0], names))
    if labels.unit is None and analysis.from_rows:
        findings.append(WITHOUT_IDS)
    archive = Archive.from_arrays(
        effect[kept],
        contrast.covariance[kept],
        metrics=metrics,
        north_star=metrics[0],
        experiments=[names[k] for k in kept],
        attributes={name: np.asarray(values)[kept] for name, values in attributes.items()},
        exclusions=ledger,
        settings=replace(analysis.settings, control=control, integrity=tuple(findings)),
    )
    if analysis.folds < 2:
        return archive
    folds = [
        _contrast(pairing.arms(by_fold, fold), analysis, MIN_FOLD_UNITS)
        for fold in range(analysis.folds)
    ]
    return archive.with_folds(
        [fold.effect[kept] for fold in folds], [fold.covariance[kept] for fold in folds]
    )


def _arm_sizes(moments: Moments, where: str) -> dict[str, Counter[str]]:
    """The units in each arm, by experiment."""
    if not moments.keys:
        raise InputError(f"{where} has no rows with an experiment and an arm. Add some.")
    sizes: dict[str, Counter[str]] = {}
    for key, size in zip(moments.keys, moments.size, strict=True):
        sizes.setdefault(key.experiment, Counter())[key.arm] += int(size)
    for alike in naming.respellings(sizes):
        raise naming.respelling_error(alike, "experiment", where)
    return sizes


def _contrast(arms: tuple[Arm, Arm], analysis: Analysis, min_units: int) -> Contrast:
    """The metrics' effects, signed so that higher is better."""
    metrics, signs = analysis.metrics, analysis.signs
    effect, covariance, faults, control_share = compare(
        *(arm.with_ratios(metrics.denominators) for arm in arms),
        min_units=min_units,
        covariates=metrics.covariates,
        relative=bool(analysis.settings.relative),
    )
    shown = slice(len(signs))
    return Contrast(
        effect[:, shown] * signs,
        covariance[:, shown, shown] * np.outer(signs, signs),
        {fault: cells[:, shown] for fault, cells in faults.items()},
        control_share[:, shown],
    )


def _first_only(faults: dict[Fault, Array]) -> dict[Fault, Array]:
    """Give each cell only the first of its faults."""
    found, taken = {}, np.False_
    for fault, cells in zip(faults, np.broadcast_arrays(*faults.values()), strict=True):
        found[fault], taken = cells & ~taken, cells | taken
    return found


def _changed_split(
    tally: Tally, described: dict, pairs: Pairs, control: str, analysis: Analysis
) -> dict[Fault, Array]:
    """Only a unit's own date tells: a cluster's rows have dates of their own."""
    labels, dated = analysis.labels, isinstance(described.get("date"), pd.Series)
    if not dated or not analysis.from_rows or labels.strata or labels.clustered:
        return {}
    changed = allocation.changed_splits(tally.counts("date"), pairs, control)
    return {allocation.CHANGED_SPLIT: changed[:, None]}


def _infinite(tally: Tally, pairs: Pairs, control: str, analysis: Analysis) -> Array:
    """Cells in which either arm has an infinite value in a column that the metric uses."""
    cells = np.zeros((len(pairs), len(analysis.signs)), bool)
    for experiment, arm, column in tally.infinite:
        affected = [parent == experiment and arm in (own, control) for parent, own in pairs]
        cells |= np.outer(affected, analysis.metrics.using(column))
    return cells


def _unmeasured(arms: tuple[Arm, Arm], counts: Array, analysis: Analysis) -> dict[Fault, Array]:
    """Cells that lack values although their arms are large enough."""
    treated, controls = (arm.units[:, : len(analysis.signs)] for arm in arms)
    large_enough = counts.min(axis=1, keepdims=True) >= analysis.min_units
    is_star = np.arange(treated.shape[1]) == 0
    if analysis.labels.strata:  # units may be lost to their strata instead
        large_enough &= (treated + controls > 0).any(axis=1, keepdims=True)
    return {
        entries.IMMATURE: large_enough
        & is_star
        & (np.minimum(treated, controls) < analysis.min_units),
        NOT_MEASURED: large_enough & (treated + controls == 0),
    }


def _uncomputable(contrast: Contrast, analysis: Analysis) -> dict[Fault, Array]:
    units = "clusters" if analysis.labels.clustered else "units"
    units += " with this metric" + (
        ", in strata that have both arms" if analysis.labels.strata else ""
    )
    return {
        fault._replace(reason=fault.reason.replace("units with this metric", units)): cells
        for fault, cells in contrast.faults.items()
    }


def _uneven_blanks(
    blank: blanks.Blanks, parents: list[str], analysis: Analysis
) -> dict[Fault, Array]:
    """A covariate's blanks count against the metric that it adjusts."""
    metrics = analysis.metrics
    checked = ~np.isin(metrics.names, analysis.settings.blank_as_missing or ())
    covariate = [metrics.covariates.get(m, m) for m in range(len(checked))]
    terms = {
        blanks.UNEVEN: blank.uneven,
        blanks.UNEVEN_OVERALL: blank.uneven_overall(np.array(parents)),
    }
    return {
        fault: (cells[:, : len(checked)] | cells[:, covariate]) & checked
        for fault, cells in terms.items()
    }


def _flattened_by_caps(parents: list[str], analysis: Analysis) -> dict[Fault, Array]:
    """Cells whose lower and upper caps are one value, as when under 1% of the units buy."""
    faults: dict[Fault, Array] = {}
    for column, by_experiment in (analysis.settings.caps or {}).items():
        low, high = np.array([by_experiment.get(name, (0, 1)) for name in parents]).T
        for cap in np.unique(high[low == high]):
            reason = (
                f"winsorising {column!r} gives a cap of {cap:g}, which leaves it constant; give a "
                "higher quantile, or no cap"
            )
            flat = np.outer((low == cap) & (high == cap), analysis.metrics.using(column))
            faults[Fault(reason, Cause.CAPPED_FLAT)] = flat
    return faults


def _too_large(contrast: Contrast, control: Arm, analysis: Analysis) -> dict[Fault, Array]:
    if (limit := analysis.settings.max_effect) is None:
        return {}
    control, shown = control.with_ratios(analysis.metrics.denominators), len(analysis.signs)
    scale = np.abs(control.mean[:, :shown]) if analysis.settings.relative else 1
    large = np.abs(contrast.effect) * scale > limit * control.sd[:, :shown]
    reason = f"the effect exceeds {limit:g} control standard deviations"
    return {Fault(reason, Cause.LARGE_EFFECT): large}


def _exactly_tied(contrast: Contrast) -> Array:
    """Cells with a sampling-error correlation of ±1, in a metric that mostly has another.

    It happens by chance among a few binary outcomes, and leaves a Gaussian likelihood unbounded.
    """
    variance = np.diagonal(contrast.covariance, axis1=1, axis2=2)
    product = variance * variance[:, :1]
    paired = (product > 0) & ~np.isnan(contrast.effect + contrast.effect[:, :1])
    tied = paired & (np.abs(contrast.covariance[:, 0]) > (1 - CORRELATION_SLACK) * np.sqrt(product))
    return tied & (2 * tied.sum(axis=0) < paired.sum(axis=0))


def _refuse_nothing(count: int, ledger: list[Exclusion], where: str) -> None:
    if not count:
        reasons = pd.Series([line.reason for line in ledger if line.experiment])
        raise InputError(
            f"{where}: no experiment is left; the commonest reason is that {reasons.mode()[0]}. "
            "Check the experiment, arm and cluster columns, the control and the allocation."
        )
