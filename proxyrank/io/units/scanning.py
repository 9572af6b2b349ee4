"""The passes over unit-level rows that give their moments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from proxyrank.io.units import winsorizing
from proxyrank.io.units.assembly import Analysis
from proxyrank.io.units.clusters import ClusterReducer
from proxyrank.io.units.moments import Moments
from proxyrank.io.units.plan import Header
from proxyrank.io.units.reducer import Reducer, Reduction, check_group_count
from proxyrank.io.units.repeats import RepeatCheck, refuse_repeats
from proxyrank.io.units.rows import Group, Rows
from proxyrank.io.units.tally import Tally
from proxyrank.io.units.tasks import Count, Together
from proxyrank.io.units.unnamed_units import UnitSearch, refuse_unnamed_units

# With more metrics, the groups are counted first: the limit would be found only after gigabytes.
MANY_METRICS = 100


def scan(
    engine: Any, analysis: Analysis, header: Header
) -> tuple[Moments, Tally, winsorizing.Caps]:
    """The moments of every group, what else the rows say, and the caps that were applied."""
    labels, metrics, settings = analysis.labels, analysis.metrics, analysis.settings
    run = partial(engine.run, labels)
    if len(metrics.terms) > MANY_METRICS:
        check_group_count(len(run(Count(_groups), [])) * analysis.folds, len(metrics.terms))
    caps = winsorizing.find_caps(run, settings.winsorize or {})
    reduction = Reduction(metrics.terms, caps, analysis.folds, settings.salt or "")
    reducer = Reducer(reduction, len(metrics.terms))
    if labels.clustered:
        task = Together(ClusterReducer(reduction), Tally())
        moments, tally = engine.run_by_unit(labels, task, metrics.columns)
    elif labels.unit is not None:
        moments, tally, sample = run(Together(reducer, Tally(), RepeatCheck()), metrics.columns)
        refuse_repeats(sample, run, labels.unit, header.where)
    else:
        known = {*labels.columns, *labels.named, *header.repeated}
        watched = replace(labels, possible_ids=tuple(n for n in header.columns if n not in known))
        task = Together(reducer, Tally(), UnitSearch())
        moments, tally, samples = engine.run(watched, task, metrics.columns)
        refuse_unnamed_units(samples, header.where)
    return moments, tally, caps


def _groups(rows: Rows) -> Iterator[tuple[Group, int]]:
    return ((group, 1) for group in rows.groups)
