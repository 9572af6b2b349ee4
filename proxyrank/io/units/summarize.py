"""Archives from unit-level rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from proxyrank.archive import Archive, Settings
from proxyrank.errors import InputError
from proxyrank.io import naming
from proxyrank.io.units import like as likeness
from proxyrank.io.units import plan, scanning, winsorizing
from proxyrank.io.units.allocation import Allocation
from proxyrank.io.units.assembly import assemble
from proxyrank.io.units.local import LocalEngine
from proxyrank.io.units.moments_table import holds_moments, read_moments
from proxyrank.io.units.request import DEFAULTS, Request, resolve
from proxyrank.io.units.rows import NotNumericError

MAX_FOLDS = 100


def summarize(
    source: Any,
    experiment: str | None = None,
    arm: str | None = None,
    control: object = None,
    north_star: str | None = None,
    unit: str | None = None,
    metrics: Sequence[str] | None = None,
    *,
    like: Any = None,
    cluster: str | None = None,
    strata: Sequence[str] = (),
    ratios: Mapping[str, Sequence[str]] | None = None,
    covariates: Mapping[str, str] | None = None,
    winsorize: Mapping[str, float | Sequence[float]] | None = None,
    blank_as_zero: Iterable[str] = (),
    blank_as_missing: Iterable[str] = (),
    relative: bool = False,
    lower_is_better: Iterable[str] = (),
    attributes: Sequence[str] | Mapping[str, str] | None = None,
    allocation: Allocation | None = None,
    max_effect: float | None = None,
    min_units: int | None = None,
    folds: int | None = None,
    salt: str | None = None,
    need_north_star: bool = True,
    progress: bool = True,
) -> Archive:
    """Estimate every experiment's effects, and their sampling covariances, from unit-level rows.

    Rows are streamed, and may come in any order. Each mean is over the units that have the metric.

    Args:
        source: CSV, Parquet or xlsx files (a path, pattern, folder or list); a pandas, Arrow or
            Spark table; or a table of moments, which is known by its `other_metric` column.
        experiment: The column that names the experiment; by default "experiment".
        arm: The column that names the arm; by default "arm".
        control: The control arm's label, by default "control". Every other arm is compared with it.
        north_star: The metric that the others should track; by default "north_star".
        unit: The column of unit ids, which decide the folds. Without it, a row's position does.
        metrics: The candidates. By default, every numeric column that has no other role and is
            not named as an id.
        like: An archive from `summarize`, a proxy chosen from one, or the path of either. Its
            options stand in for any that are not given, and the rows may lack its north star.
        cluster: The column that was randomised, if each of its values has several rows.
        strata: Columns within whose values the arms are compared, such as the period in a test
            whose split changed.
        ratios: More metrics, as `{"orders/visit": ("orders", "visits")}`.
        covariates: A pre-experiment column for some metrics, to lessen their noise (CUPED).
        winsorize: The quantile, or the lower and upper quantiles, at which to cap some columns.
            An experiment has the same caps in all its arms.
        blank_as_zero: Columns in which a blank means 0, such as the revenue of non-buyers.
        blank_as_missing: Metrics to keep even where their share of blanks differs between arms.
        relative: Give lifts relative to the control's mean, not differences.
        lower_is_better: Metrics whose effects change sign, so that higher is better in all.
        attributes: Columns that describe an experiment, or `{name: column}`. By default `date`
            and `domain`, if they are there.
        allocation: The planned split, for the sample-ratio check: "equal", shares by arm, or
            shares by experiment and arm.
        max_effect: Leave out effects larger than so many control standard deviations.
        min_units: Leave out a metric where an arm has fewer units, or clusters, with it (4).
        folds: Into how many disjoint folds to split each experiment's units (2); 1 for none.
        salt: Any other text gives other folds.
        need_north_star: False for new experiments to predict, which may lack `north_star`.
        progress: Show a bar while reading.
    """
    _check_options(folds, min_units, max_effect, allocation)
    if not isinstance(attributes, Mapping | None):
        attributes = {name: name for name in naming.as_list(attributes)}
    quantiles = {name: winsorizing.quantile_range(name, q) for name, q in (winsorize or {}).items()}
    asked = Settings(
        experiment=experiment,
        arm=arm,
        control=None if control is None else str(control),
        unit=unit,
        cluster=cluster,
        metrics=None if metrics is None else _names(metrics) or (),
        strata=_names(strata),
        ratios={name: plan.ratio_columns(name, parts) for name, parts in (ratios or {}).items()}
        or None,
        covariates=dict(covariates) if covariates else None,
        winsorize=quantiles or None,
        blank_as_zero=_names(blank_as_zero),
        blank_as_missing=_names(blank_as_missing),
        relative=bool(relative) or None,
        lower_is_better=_names(lower_is_better),
        attributes=None if attributes is None else dict(attributes),
        max_effect=None if max_effect is None else float(max_effect),
        min_units=None if min_units is None else int(min_units),
        folds=None if folds is None else int(folds),
        salt=None if salt is None else str(salt),
    )
    model = None if like is None else likeness.settings_of(like)
    if model is not None:
        north_star, need_north_star = north_star or model["metrics"][0], False
        allocation = allocation or model.allocation
    engine = _engine(source, progress)
    request = Request(asked, model, str(north_star or "north_star"), need_north_star, allocation)
    if holds_moments(engine.header):
        return _from_moments(
            engine if isinstance(engine, LocalEngine) else LocalEngine(source.toArrow(), False),
            request,
        )
    return _from_rows(engine, request)


def _from_rows(engine: Any, request: Request) -> Archive:
    header = engine.header
    options, lacking = request.options(header)
    labels = plan.find_labels(header, options)
    taken = [*labels.columns, *([header.find(options.unit)] if options.unit else [])]
    unasked = [name for name in header.numeric if name not in taken and options.metrics is None]
    not_metrics = plan.row_counters(engine.first_rows(unasked)) if unasked else {}
    while True:
        analysis = resolve(
            request, options, labels, header._replace(not_metrics=not_metrics), taken, lacking
        )
        try:
            moments, tally, caps = scanning.scan(engine, analysis, header)
            break
        except NotNumericError as error:
            # A column that was taken only because its first rows were numbers must not stop a run.
            if error.column in analysis.labels.named:
                raise
            not_metrics[error.column] = error.reason
    settings = replace(analysis.settings, covariance_source="unit-level rows", caps=caps)
    return assemble(moments, tally, replace(analysis, settings=settings), header.where)


def _from_moments(engine: LocalEngine, request: Request) -> Archive:
    where, asked = engine.header.where, request.asked
    like = request.like or Settings()
    if (
        asked.unit
        or asked.cluster
        or asked.salt
        or any(each.winsorize or each.blank_as_zero or each.cluster for each in (asked, like))
    ):
        raise InputError(
            f"{where} holds moments, and a unit, cluster, cap, salt or blank as zero applies to "
            "rows. Leave those options out."
        )
    design = Settings.from_json({**DEFAULTS, **like, **asked, "unit": None})
    labels = plan.find_labels(engine.header, design)
    awaited = None if request.need_north_star else request.north_star
    table = read_moments(engine.sources, engine.header, labels, awaited)
    header = plan.Header(where, table.metrics, table.metrics)
    options, lacking = request.options(header)
    analysis = resolve(request, replace(options, folds=table.folds), labels, header, [], lacking)
    settings = replace(analysis.settings, covariance_source="a table of moments", caps={})
    analysis = replace(analysis, settings=settings, from_rows=False)
    return assemble(table.select(analysis.metrics.terms), table.tally, analysis, where)


def _names(names: Iterable[str]) -> tuple[str, ...] | None:
    return tuple(map(str, naming.as_list(names))) or None


def _engine(source: Any, progress: bool) -> Any:
    if type(source).__module__.startswith("pyspark.sql"):
        from proxyrank.io.units.spark import SparkEngine  # an optional dependency

        return SparkEngine(source)
    return LocalEngine(source, progress)


def _check_options(
    folds: int | None, min_units: int | None, max_effect: float | None, allocation: Any
) -> None:
    if folds is not None and folds not in range(1, MAX_FOLDS + 1):
        raise InputError(f"folds is {folds}. Give a whole number from 1 to {MAX_FOLDS}.")
    if min_units is not None and min_units < 2:
        raise InputError(f"min_units is {min_units}, and a variance needs 2 units. Give 2 or more.")
    if max_effect is not None and not max_effect > 0:
        raise InputError(f"max_effect is {max_effect}. Give a positive number, such as 0.1.")
    if not (isinstance(allocation, Mapping) or allocation in (None, "equal")):
        raise InputError(f"allocation is {allocation!r}. Give 'equal', or each arm's share.")
