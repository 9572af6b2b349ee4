"""Archives from unit-level rows."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from proxyrank.archive import Archive
from proxyrank.errors import InputError
from proxyrank.io import entries, naming
from proxyrank.io.contrast import MIN_UNITS
from proxyrank.io.units import plan, winsorizing
from proxyrank.io.units.assembly import Analysis, assemble
from proxyrank.io.units.clusters import ClusterReducer
from proxyrank.io.units.integrity import Allocation
from proxyrank.io.units.local import LocalEngine
from proxyrank.io.units.moments import Moments
from proxyrank.io.units.moments_table import holds_moments, read_moments
from proxyrank.io.units.reducer import Recipe, Reducer
from proxyrank.io.units.repeats import RepeatCheck, refuse_repeats
from proxyrank.io.units.tally import Tally
from proxyrank.io.units.tasks import Together

MAX_FOLDS = 100


def summarize(
    source: Any,
    experiment: str = "experiment",
    arm: str = "arm",
    control: object = "control",
    north_star: str = "north_star",
    unit: str | None = None,
    metrics: Sequence[str] | None = None,
    *,
    cluster: str | None = None,
    ratios: Mapping[str, Sequence[str]] | None = None,
    covariates: Mapping[str, str] | None = None,
    winsorize: Mapping[str, float | Sequence[float]] | None = None,
    relative: bool = False,
    lower_is_better: Iterable[str] = (),
    attributes: Sequence[str] | Mapping[str, str] | None = None,
    allocation: Allocation | None = None,
    max_effect: float | None = None,
    min_units: int = MIN_UNITS,
    folds: int = 2,
    salt: str = "",
    need_north_star: bool = True,
    progress: bool = True,
) -> Archive:
    """Estimate every experiment's effects, and their sampling covariances, from unit-level rows.

    Rows are streamed, and may come in any order. Each mean is over the units that have the metric.

    Args:
        source: CSV, Parquet or xlsx files (a path, pattern, folder or list); a pandas, Arrow or
            Spark table; or a table of moments, which is known by its `other_metric` column.
        experiment: The column that names the experiment.
        arm: The column that names the arm.
        control: The control arm's label. Every other arm is compared with it.
        north_star: The metric that the others should track.
        unit: The column of unit ids, which decide the folds. Without it, a row's position does.
        metrics: The candidates. By default, every numeric column that has no other role and is
            not named as an id.
        cluster: The column that was randomised, if each of its values has several rows.
        ratios: More metrics, as `{"orders/visit": ("orders", "visits")}`.
        covariates: A pre-experiment column for some metrics, to lessen their noise (CUPED).
        winsorize: The quantile, or the lower and upper quantiles, at which to cap some columns.
            An experiment has the same caps in all its arms.
        relative: Give lifts relative to the control's mean, not differences.
        lower_is_better: Metrics whose effects change sign, so that higher is better in all.
        attributes: Columns that describe an experiment, or `{name: column}`. By default `date`
            and `domain`, if they are there.
        allocation: The planned split, for the sample-ratio check: "equal", shares by arm, or
            shares by experiment and arm.
        max_effect: Leave out effects larger than so many control standard deviations.
        min_units: Leave out a metric where an arm has fewer units, or clusters, with it.
        folds: Into how many disjoint folds to split each experiment's units; 1 for none.
        salt: Any other text gives other folds.
        need_north_star: False for new experiments to predict, which may lack `north_star`.
        progress: Show a bar while reading.
    """
    _check_options(folds, min_units, max_effect, allocation)
    engine = _engine(source, progress)
    header = engine.header
    labels = plan.find_labels(header, experiment, arm, unit, cluster, attributes)
    taken = [*labels.columns, *([header.find(unit)] if unit else [])]
    table = None
    if holds_moments(header):
        if unit or cluster or winsorize or salt:
            raise InputError(
                f"{header.where} holds moments, and a unit, cluster, cap or salt applies to rows. "
                "Leave those options out."
            )
        local = source if isinstance(engine, LocalEngine) else source.toPandas()
        table = read_moments(local, header, labels, None if need_north_star else north_star)
        header = plan.Header(header.where, table.metrics, table.metrics)
        folds, taken = table.folds, []
    if not need_north_star and not naming.match_name(
        north_star, [*header.columns, *(ratios or {})]
    ):
        header = header._replace(
            columns=[*header.columns, north_star]
        )  # engines read it as missing
    found = plan.find_metrics(header, north_star, metrics, ratios or {}, covariates or {}, taken)
    signs = entries.directions(found.names, lower_is_better, header.where)
    quantiles = {
        naming.find_name(name, found.columns, "metric", header.where): (
            winsorizing.quantile_range(name, given)
        )
        for name, given in (winsorize or {}).items()
    }
    caps = winsorizing.find_caps(partial(engine.run, labels), quantiles)
    if table is None:
        moments, tally = _reduce(engine, labels, found, Recipe(found.terms, caps, folds, str(salt)))
    else:
        moments, tally = table.select(found.terms), table.tally
    settings = {
        "covariance_source": "unit-level rows" if table is None else "a table of moments",
        "lower_is_better": [
            name for name, sign in zip(found.names, signs, strict=True) if sign < 0
        ],
        "relative": bool(relative),
        "cluster" if cluster else "unit": labels.unit,
        "experiment": labels.experiment,
        "arm": labels.arm,
        "metrics": found.names,
        "ratios": {name: list(map(header.find, parts)) for name, parts in (ratios or {}).items()},
        "covariates": dict(covariates or {}),
        "winsorize": quantiles,
        "log": [],
        "blank_as_zero": [],
        "strata": [],
        "caps": caps,
        "folds": int(folds),
        "salt": str(salt),
    }
    analysis = Analysis(
        control=control,
        metrics=found,
        signs=signs,
        clustered=labels.clustered,
        has_ids=labels.unit is not None,
        need_north_star=need_north_star,
        relative=relative,
        min_units=min_units,
        max_effect=max_effect,
        allocation=allocation,
    )
    return assemble(moments, tally, analysis, settings, header.where)


def _engine(source: Any, progress: bool) -> Any:
    if type(source).__module__.startswith("pyspark.sql"):
        from proxyrank.io.units.spark import SparkEngine  # an optional dependency

        return SparkEngine(source)
    return LocalEngine(source, progress)


def _reduce(
    engine: Any, labels: plan.Labels, metrics: plan.Metrics, recipe: Recipe
) -> tuple[Moments, Tally]:
    if labels.clustered:
        return engine.run_by_unit(
            labels, Together(ClusterReducer(recipe), Tally()), metrics.columns
        )
    run, reducer = partial(engine.run, labels), Reducer(recipe, len(recipe.terms))
    if labels.unit is None:
        return run(Together(reducer, Tally()), metrics.columns)
    moments, tally, sample = run(Together(reducer, Tally(), RepeatCheck()), metrics.columns)
    refuse_repeats(sample, run, labels.unit, engine.header.where)
    return moments, tally


def _check_options(folds: int, min_units: int, max_effect: float | None, allocation: Any) -> None:
    if folds not in range(1, MAX_FOLDS + 1):
        raise InputError(f"folds is {folds}. Give a whole number from 1 to {MAX_FOLDS}.")
    if min_units < 2:
        raise InputError(f"min_units is {min_units}, and a variance needs 2 units. Give 2 or more.")
    if max_effect is not None and not max_effect > 0:
        raise InputError(f"max_effect is {max_effect}. Give a positive number, such as 0.1.")
    if not (isinstance(allocation, Mapping) or allocation in (None, "equal")):
        raise InputError(f"allocation is {allocation!r}. Give 'equal', or each arm's share.")
