"""Archives from tables of summaries: effects, or the means of each arm."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array, Cause, Exclusion, Fault, Settings
from proxyrank.archive.checks import CovarianceError
from proxyrank.errors import InputError, listing
from proxyrank.io import (
    arm_means,
    entries,
    files,
    naming,
    normality,
    roles,
    saved,
    selection,
    snapshots,
    spreads,
)
from proxyrank.storage import StrPath

NO_EFFECT = Fault("the effect is missing", Cause.NOT_MEASURED)


def read_archive(
    source: StrPath | Sequence[StrPath] | pd.DataFrame,
    north_star: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    snapshot: str | float | None = None,
    control: str | int | None = None,
    relative: bool = False,
    confidence: float = 0.95,
    lower_is_better: Iterable[str] = (),
    need_north_star: bool = True,
    log: Iterable[str] = (),
    since: object = None,
    replace: bool = False,
) -> Archive:
    """Read a saved archive, an effects table, or a table of each arm's means.

    An effects table has a row per experiment and metric, the north star included, and the columns
    `experiment, metric, effect, variance, covariance`. The covariance is with the north star.

    Args:
        source: A pandas or Arrow table, or saved .nc, CSV, xlsx or Parquet files (a path, pattern,
            folder or list). Of several tables, one with no experiment column is named by its file.
        north_star: The metric that the others should track. It may be left out if the source
            shows which it is.
        columns: The table's names for the roles, such as `{"effect": "abs_delta"}`.
        where: Keep only the rows with these values, by column; of saved archives, by attribute.
        snapshot: Which of an experiment's repeated readings to use: "first", "last", or the last
            at or before a time. The north star keeps its last reading.
        control: The control arm's label, if each arm has its own rows.
        relative: Turn arms' means into relative lifts instead of differences.
        confidence: The level of the intervals in `lower` and `upper`.
        lower_is_better: Metrics whose effects change sign, so that higher is better in all.
        need_north_star: False for new experiments to predict, which may lack `north_star`.
        log: Metrics whose effects are ratios, such as hazard ratios, or "all". Their effects and
            intervals are replaced by logs; a given standard error must be that of the log.
        since: Keep only the experiments of this date or later.
        replace: Where saved archives hold the same test, keep the reading that is listed last.
    """
    name = files.describe(source)
    if paths := saved.archive_paths(source):
        table_options = columns or relative or lower_is_better or log
        if table_options or (snapshot, control, confidence) != (None, None, 0.95):
            raise InputError(
                f"{name} is a saved archive, so options for reading tables do not apply. Give "
                "them when you make the archive."
            )
        archive = saved.open_archives(paths, north_star, need_north_star, replace)
        return selection.select(archive, where or {}, since, name)
    if replace:
        raise InputError(
            f"{name} is a table, and `replace` applies to saved archives. To choose among a "
            "table's readings, use `--snapshot last`."
        )

    rows = roles.read_rows(source, columns or {}, where or {}, control)
    entries.check_metric_count(rows["metric"].nunique(), name)
    _refuse_respellings(rows)
    has_effects = "effect" in rows
    row_per_arm = not has_effects and "control_mean" not in rows
    _refuse_options(rows, relative, control, log, name)
    empty = [] if where else _empty_files(source, rows)
    rows, ledger = _assigned(rows, row_per_arm, name)
    ledger += empty
    if has_effects and control is not None:
        rows = rows[rows["arm"] != entries.find_control(control, list(rows["arm"].unique()), name)]
    rows = spreads.without_placeholders(rows)
    logged = naming.find_names(log, list(rows["metric"].unique()), "metric", name)
    if need_north_star or north_star is None or naming.match_name(north_star, set(rows["metric"])):
        north_star = _find_north_star(rows, north_star, name)
    if snapshot is not None:
        together = ["experiment"] if row_per_arm else ["experiment", "arm"]
        kept = snapshots.pick(rows, snapshot, together, north_star if need_north_star else None)
        rows, ledger = kept, ledger + snapshots.lost(rows, kept, snapshot)
    snapshots.refuse_repeats(rows)
    spreads.check_ranges(rows)
    if has_effects:
        rows = spreads.with_variance(normality.on_normal_scale(rows, logged), confidence)
    else:
        if row_per_arm:
            rows, unpaired = arm_means.beside_control(rows, control, name)
            ledger += unpaired
        rows = arm_means.with_effects(rows, north_star, relative)
    metrics = list(dict.fromkeys([north_star, *rows["metric"].unique()]))
    signs = entries.directions(metrics, lower_is_better, name)
    settings = Settings(
        metrics=tuple(metrics),
        lower_is_better=tuple(m for m, sign in zip(metrics, signs, strict=True) if sign < 0),
        relative=None if has_effects else bool(relative),  # effects may be lifts already
        log=tuple(logged) or (None if has_effects else ()),  # or logs
        snapshot=snapshot if isinstance(snapshot, int | float | None) else str(snapshot),
    )
    archive = _assemble(rows, metrics, signs, ledger, settings, asked=columns or {})
    return selection.select(archive, {}, since, name)


def _refuse_options(
    rows: pd.DataFrame, relative: bool, control: object, log: Iterable[str], where: str
) -> None:
    if "effect" in rows and (relative or (control is not None and not any(rows["arm"]))):
        raise InputError(
            f"{where} holds effects, and `relative` and `control` apply to the means of arms. "
            "Leave them out, or map the 'mean' column."
        )
    if "effect" not in rows and log:
        raise InputError(
            f"{where} holds arms' means, and `log` applies to effects that are ratios. Leave it "
            "out, or use `--relative`."
        )


def _empty_files(source: Any, rows: pd.DataFrame) -> list[Exclusion]:
    """Where each file is an experiment, an empty one is an export that failed."""
    paths = [] if files.in_memory(source) else files.find_files(source)
    read = {origin.rpartition(" ")[0] for origin in rows["origin"].unique()}
    return [
        Exclusion("", "", f"{path}, which has no rows", Cause.EMPTY_FILE)
        for path in paths
        if str(path) not in read
    ]


def _assigned(
    rows: pd.DataFrame, row_per_arm: bool, where: str
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Set aside rows that name no arm, unless their experiment has no need of one."""
    if "several_arms" not in rows:
        return rows, []
    named = rows["arm"] != ""
    needed = named.groupby(rows["experiment"]).transform("any") | rows["several_arms"].eq(True)
    unassigned = ~named & (needed | row_per_arm)
    if unassigned.all():
        raise InputError(f"{where} has no rows that name an arm. Fill in that column.")
    ledger = entries.unassigned_rows(rows["experiment"][unassigned].value_counts().to_dict())
    return rows[~unassigned], ledger


def _find_north_star(rows: pd.DataFrame, wanted: str | None, where: str) -> str:
    """The north star. A table's covariances are with one metric, and it must be that one."""
    metrics = list(rows["metric"].unique())
    own = pd.Series(True, rows.index)  # rows that could be the north star's own
    if "covariance" in rows:
        given = rows.reindex(columns=["variance", "se"])
        variance = given["variance"].fillna(given["se"] ** 2)
        own &= (rows["covariance"] + variance).isna() | np.isclose(
            rows["covariance"], variance, 1e-4, 0
        )
    if "correlation" in rows:
        own &= rows["correlation"].isna() | np.isclose(rows["correlation"], 1)
    possible = (
        own.groupby(rows["metric"]).all() & rows["fault"].isna().groupby(rows["metric"]).any()
    )
    shown = list(possible.index[possible])
    if wanted is None:
        if found := shown[0] if len(shown) == 1 else naming.match_name("north_star", metrics):
            return found
        raise InputError(
            f"{where} does not show which metric is the north star. Name one of "
            f"{listing(metrics)} with `--north-star`, in Python `north_star=`."
        )
    if (found := naming.match_name(str(wanted), metrics)) is None:
        raise InputError(
            f"{where}: the north star {wanted!r} is not among the metrics. Choose one of "
            f"{listing(metrics, 20)}."
        )
    placeholders = rows.reindex(columns=["covariance", "correlation"]).fillna(0).eq(0).all(axis=1)
    for _, row in rows[~own & ~placeholders & (rows["metric"] == found)].head(1).iterrows():
        if shown:
            raise InputError(
                f"{roles.place(row)}: {found!r} has a covariance with another metric, so this "
                f"table's north star seems to be {listing(shown)}. Use that one, or give each "
                f"metric's covariance with {found!r}."
            )
    return found


def _refuse_respellings(rows: pd.DataFrame) -> None:
    """Refuse labels such as Clicks and clicks. Metrics may differ so if an experiment has both."""
    for role in ("experiment", "arm", "metric"):
        for alike in naming.respellings(rows[role].unique()):
            uses = rows[rows[role].isin(alike)].drop_duplicates([role, "experiment"])
            if role != "metric" or not uses["experiment"].duplicated().any():
                row = uses[uses[role] == alike[-1]].iloc[0]
                raise naming.respelling_error(alike, role, roles.place(row))


def _assemble(
    rows: pd.DataFrame,
    metrics: list[str],
    signs: Array,
    ledger: list[Exclusion],
    settings: Settings,
    asked: Mapping[str, str],
) -> Archive:
    """Lay the rows out as (experiment, metric), north star first."""
    entry = rows.groupby(["experiment", "arm"], sort=False).ngroup().to_numpy()
    cell = (entry, pd.Index(metrics).get_indexer(rows["metric"]))
    firsts = rows.drop_duplicates(["experiment", "arm"])
    parents, arms = firsts["experiment"].tolist(), firsts["arm"].tolist()
    names = entries.entry_names(parents, arms)
    entries.check_size(len(names), len(metrics), 4 * len(names) * len(metrics))

    def laid_out(role: str) -> Array:
        values = np.full((len(names), len(metrics)), np.nan)
        values[cell] = rows.get(role, np.nan)
        return values

    effect, variance, covariance = map(laid_out, ("effect", "variance", "covariance"))
    with np.errstate(invalid="ignore"):
        implied = laid_out("correlation") * np.sqrt(variance) * np.sqrt(variance[:, :1])
    covariance = np.where(np.isnan(covariance), implied, covariance)

    faults = rows["fault"].to_numpy()
    for row in np.flatnonzero(rows["effect"].isna()):
        m = cell[1][row]
        usual = NO_EFFECT if m else entries.IMMATURE
        fault = faults[row] if isinstance(faults[row], Fault) else usual
        ledger.append(Exclusion(names[entry[row]], metrics[m], *fault))
    attributes: dict[str, Any] = {"parent": parents} | ({"arm": arms} if any(arms) else {})
    if "control_share" in rows:
        treated, controls, share = map(laid_out, ("count", "control_count", "control_share"))
        attributes |= entries.design(treated, controls, share, ~np.isnan(effect))
    for role in rows.columns.intersection(["date", "domain"]):
        values = entries.attribute(rows[role], rows["experiment"], role, asked=role in asked)
        if isinstance(values, Exclusion):
            ledger.append(values)
        else:
            attributes[role] = values[parents].to_numpy(None if role == "date" else str)
    known = not np.isnan(covariance[:, 1:]).all()
    source = "given in the table" if known else "unknown"
    try:
        return Archive.from_arrays(
            effect * signs,
            covariance * signs * signs[0],
            variance=variance,
            metrics=metrics,
            north_star=metrics[0],
            experiments=names,
            attributes=attributes,
            exclusions=ledger,
            settings=dataclasses.replace(settings, covariance_source=source),
        )
    except CovarianceError as error:
        row = rows[(cell[0] == error.cell[0]) & (cell[1] == error.cell[1])].iloc[0]
        raise InputError(f"{roles.place(row)}: {error}") from None
