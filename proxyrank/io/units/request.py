"""What `summarize` was asked for, completed with its defaults and checked against the source."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from proxyrank.archive import Exclusion, Settings
from proxyrank.io import entries, naming
from proxyrank.io.contrast import MIN_UNITS
from proxyrank.io.units import like as likeness
from proxyrank.io.units import plan
from proxyrank.io.units.allocation import Allocation, is_by_experiment
from proxyrank.io.units.assembly import Analysis

DEFAULTS = Settings(
    experiment="experiment",
    arm="arm",
    control="control",
    relative=False,
    min_units=MIN_UNITS,
    folds=2,
    salt="",
)


class Request(NamedTuple):
    """`asked` holds only the options that were given."""

    asked: Settings
    like: Settings | None
    north_star: str
    need_north_star: bool
    allocation: Allocation | None

    def options(self, header: plan.Header) -> tuple[Settings, list[Exclusion]]:
        """What was asked, then what `like` adds, then the defaults; and the metrics not there."""
        options, lacking = self.asked, list[Exclusion]()
        if self.like is not None:
            options, lacking = likeness.completed(options, self.like, header)
        return Settings.from_json({**DEFAULTS, **options}), lacking


def resolve(
    request: Request,
    options: Settings,
    labels: plan.Labels,
    header: plan.Header,
    taken: list[str],
    lacking: list[Exclusion],
) -> Analysis:
    """The options with every name checked, and spelled as the source spells it."""
    ratios, north_star = options.ratios or {}, request.north_star
    if not request.need_north_star and not naming.match_name(
        north_star, [*header.columns, *ratios]
    ):
        header = header._replace(
            columns=[*header.columns, north_star]
        )  # engines read it as missing
    found = plan.find_metrics(
        header, north_star, options.metrics, ratios, options.covariates or {}, taken
    )
    signs = entries.directions(found.names, options.lower_is_better or (), header.where)

    def column(name: str) -> str:
        return naming.find_name(name, found.columns, "metric", header.where)

    kept = options.blank_as_missing or ()
    settings = replace(
        options,
        experiment=labels.experiment,
        arm=labels.arm,
        unit=None if labels.clustered else labels.unit,
        cluster=labels.unit if labels.clustered else None,
        strata=labels.strata,
        attributes=labels.attributes if labels.attributes_asked else None,
        metrics=tuple(found.names),
        lower_is_better=tuple(
            name for name, sign in zip(found.names, signs, strict=True) if sign < 0
        ),
        log=(),
        ratios={
            name: (header.find(top), header.find(bottom)) for name, (top, bottom) in ratios.items()
        },
        covariates=found.covariate_names,
        winsorize={column(name): q for name, q in (options.winsorize or {}).items()},
        blank_as_zero=tuple(map(column, options.blank_as_zero or ())),
        blank_as_missing=tuple(naming.find_names(kept, found.names, "metric", header.where)),
        allocation=_common_plan(request.allocation),
    )
    named = found.named_columns if options.metrics is None else found.columns
    named = [*named, *settings["winsorize"], *settings["blank_as_zero"]]
    return Analysis(
        labels=replace(labels, named=tuple(named), blank_as_zero=tuple(settings["blank_as_zero"])),
        metrics=replace(found, skipped=found.skipped + lacking),
        settings=settings,
        allocation=request.allocation,
        min_units=settings["min_units"],
        folds=settings["folds"],
        need_north_star=request.need_north_star,
        from_rows=True,
    )


def _common_plan(allocation: Any) -> str | dict[str, float] | None:
    """The allocation as `like` can repeat it. A plan for each experiment says nothing of others."""
    if is_by_experiment(allocation):
        return None
    if isinstance(allocation, Mapping):
        return {str(arm): float(share) for arm, share in allocation.items()}
    return allocation
