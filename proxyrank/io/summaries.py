"""Archives from tables of summaries: effects, or the means of each arm."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array, Exclusion
from proxyrank.archive.checks import CovarianceError
from proxyrank.errors import InputError, listing
from proxyrank.io import arm_means, entries, naming, roles, snapshots, spreads
from proxyrank.io.saved import reopen
from proxyrank.storage import StrPath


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
) -> Archive:
    """Read a saved archive, an effects table, or a table of each arm's means.

    An effects table has a row per experiment and metric, the north star included, and the columns
    `experiment, metric, effect, variance, covariance`. The covariance is with the north star.

    Args:
        source: A DataFrame, a saved .nc file, or CSV, xlsx or Parquet files (a path, pattern,
            folder or list). Of several files, one with no experiment column is named by its file.
        north_star: The metric that the others should track. It may be left out if the source
            shows which it is.
        columns: The table's names for the roles, such as `{"effect": "abs_delta"}`.
        where: Keep only the rows that have these values, by column.
        snapshot: Which of an experiment's repeated readings to use: "first", "last" or a value.
        control: The control arm's label, if each arm has its own rows.
        relative: Turn arms' means into relative lifts instead of differences.
        confidence: The level of the intervals in `lower` and `upper`.
        lower_is_better: Metrics whose effects change sign, so that higher is better in all.
        need_north_star: False for new experiments to predict, which may lack `north_star`.
    """
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".nc":
        if columns or where or relative or lower_is_better or (snapshot, control) != (None, None):
            raise InputError(
                f"{source} is a saved archive, so options for reading tables do not apply. Give "
                "them when you make the archive."
            )
        return reopen(source, north_star if need_north_star else None)

    rows = roles.read_rows(source, columns or {}, where or {})
    row_per_arm = "effect" not in rows and "control_mean" not in rows
    ledger: list[Exclusion] = []
    if snapshot is not None:
        together = ["experiment"] if row_per_arm else ["experiment", "arm"]
        rows, ledger = snapshots.pick(rows, snapshot, together)
    snapshots.refuse_repeats(rows)
    _refuse_respellings(rows)
    spreads.check_ranges(rows)
    name = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    if "effect" in rows:
        if relative or control is not None:
            raise InputError(
                f"{name} holds effects, and `relative` and `control` apply to the means of arms. "
                "Leave them out, or map the 'mean' column."
            )
        rows = rows.assign(variance=spreads.effect_variance(rows, confidence))
    if need_north_star or north_star is None or naming.match_name(north_star, set(rows["metric"])):
        north_star = _find_north_star(rows, north_star, name)
    if row_per_arm:
        rows, unpaired = arm_means.beside_control(rows, control, name)
        ledger += unpaired
    if "effect" not in rows:
        rows = arm_means.with_effects(rows, north_star, relative)
    metrics = list(dict.fromkeys([north_star, *rows["metric"].unique()]))
    signs = entries.directions(metrics, lower_is_better, name)
    settings = {"relative": relative if "mean" in rows else None, "snapshot": snapshot}
    return _assemble(rows, metrics, signs, ledger, settings)


def _find_north_star(rows: pd.DataFrame, wanted: str | None, where: str) -> str:
    """The north star. A table's covariances are with one metric, and it must be that one."""
    metrics = list(rows["metric"].unique())
    own = pd.Series(True, rows.index)  # rows that could be the north star's own
    if "covariance" in rows:
        own &= rows["covariance"].isna() | np.isclose(rows["covariance"], rows["variance"], 1e-4, 0)
    if "correlation" in rows:
        own &= rows["correlation"].isna() | np.isclose(rows["correlation"], 1)
    possible = own.groupby(rows["metric"]).all()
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
    """Refuse labels such as Clicks and clicks, unless some rows show that they are two things."""
    for role, other in (("metric", "experiment"), ("experiment", "metric")):
        labels = pd.Series(rows[role].unique())
        folded = labels.str.casefold()
        for _, alike in labels[folded.duplicated(keep=False)].groupby(folded):
            uses = rows[rows[role].isin(alike)].drop_duplicates([role, other])
            if not uses[other].duplicated().any():
                row = uses[uses[role] == alike.iloc[-1]].iloc[0]
                raise InputError(
                    f"{roles.place(row)}: the {role} names {listing(alike)} differ only in letter "
                    "case. Spell them alike if they are one, or rename one."
                )


def _assemble(
    rows: pd.DataFrame,
    metrics: list[str],
    signs: Array,
    ledger: list[Exclusion],
    settings: dict[str, Any],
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

    reasons = np.broadcast_to(rows.get("fault", "the effect is missing"), len(rows))
    for row in np.flatnonzero(rows["effect"].isna()):
        ledger.append(Exclusion(names[entry[row]], metrics[cell[1][row]], reasons[row]))
    attributes: dict[str, Any] = {"parent": parents} | ({"arm": arms} if any(arms) else {})
    for role in rows.columns.intersection(["date", "domain"]):
        values = entries.attribute(rows[role], rows["experiment"], role)
        attributes[role] = values[parents].to_numpy(None if role == "date" else str)
    known = not np.isnan(covariance[:, 1:]).all()
    settings["covariance_source"] = "given in the table" if known else "unknown"
    settings["lower_is_better"] = [m for m, sign in zip(metrics, signs, strict=True) if sign < 0]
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
            settings=settings,
        )
    except CovarianceError as error:
        row = rows[(cell[0] == error.cell[0]) & (cell[1] == error.cell[1])].iloc[0]
        raise InputError(f"{roles.place(row)}: {error}") from None
