"""Moments that a warehouse has computed, so that its rows can stay there.

The table has a row for each experiment, arm, fold and pair of metrics. `docs/units.md` has the SQL.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxyrank.archive import Array
from proxyrank.errors import InputError
from proxyrank.io import entries, naming, tables
from proxyrank.io.sources.batches import Source
from proxyrank.io.units.moments import Key, Moments, pool
from proxyrank.io.units.plan import Header, Labels, Term
from proxyrank.io.units.tally import Tally

PAIR = ["metric", "other_metric"]
NUMBERS = ["units", "count", "mean", "other_mean", "covariance"]
ROUNDING = 1e-13  # a spread this small beside its mean is the warehouse's rounding of a constant


class MomentsTable(NamedTuple):
    moments: Moments
    tally: Tally
    metrics: list[str]

    @property
    def folds(self) -> int:
        return 1 + max(key.fold for key in self.moments.keys)

    def select(self, terms: list[Term]) -> Moments:
        """The moments of some terms. A ratio's two columns must be missing together."""
        moments, index = self.moments, [self.metrics.index(term.column) for term in terms]
        for i, (column, beside) in zip(index, terms, strict=True):
            j = self.metrics.index(beside or column)
            if (moments.weight_products[:, i, j] != moments.units[:, i]).any():
                raise InputError(
                    f"some units have {column!r} and lack {beside!r}, so their moments give no "
                    "ratio. In the query, make each null wherever the other is."
                )
        return Moments(
            moments.keys,
            moments.size,
            *(values[:, index] for values in moments[2:5]),
            *(values[:, index][:, :, index] for values in moments[5:]),
        )


def holds_moments(header: Header) -> bool:
    return all(naming.match_name(name, header.columns) for name in PAIR)


def read_moments(
    sources: list[Source], header: Header, labels: Labels, awaited: str | None
) -> MomentsTable:
    """`awaited` names a metric that is missing, and no error, if the table lacks it."""
    rows = pd.concat([_read_rows(part, labels) for part in sources], ignore_index=True)
    assigned = (rows["experiment"] != "") & (rows["arm"] != "")
    grouping = ["experiment", "arm", *(f"stratum {name}" for name in labels.strata), "fold"]
    sizes = rows[~assigned].groupby(grouping)["units"].max().groupby("experiment").sum()
    rows = rows[assigned]
    if rows.empty:
        raise InputError(f"{header.where} has no rows with an experiment and an arm. Add some.")
    # Where hashes are signed, `hash % 2` gives -1 as well as 1. They are two halves of one fold.
    merged = pd.factorize(rows["fold"].str.removeprefix("-"), sort=True)[0]
    rows = rows.assign(fold=pd.factorize(rows["fold"], sort=True)[0])
    group, found = pd.MultiIndex.from_frame(rows[grouping]).factorize()
    keys = [Key(key[0], key[1], key[2:-1], key[-1]) for key in found]
    codes, metrics = pd.factorize(rows[PAIR].to_numpy().ravel(), sort=True)
    if awaited and not naming.match_name(awaited, metrics):
        metrics = [*metrics, awaited]
    entries.check_metric_count(len(metrics), header.where)
    i, j = codes.reshape(-1, 2).T
    entries.check_size(rows["experiment"].nunique(), len(metrics), len(keys) * len(metrics) ** 2)
    _refuse(
        rows,
        pd.DataFrame({"group": group, "i": i, "j": j}).duplicated(),
        "repeats an earlier experiment, arm, fold and pair of metrics. Delete one of the rows.",
    )

    def matrices(name: str, mirrored: str) -> Array:
        values = np.full((len(keys), len(metrics), len(metrics)), np.nan)
        values[group, j, i], values[group, i, j] = rows[mirrored], rows[name]
        return values

    count, shared_mean = matrices("count", "count"), matrices("mean", "other_mean")
    units, mean = (np.diagonal(values, axis1=1, axis2=2).copy() for values in (count, shared_mean))
    named: Array = np.sum(~np.isnan(count), axis=2) > 0
    for g, m, other in np.argwhere(np.isnan(count) & named[:, :, None] & named[:, None, :])[:1]:
        raise InputError(
            f"{header.where} has no row for {metrics[m]!r} with {metrics[other]!r} in experiment "
            f"{keys[g][0]!r}, arm {keys[g][1]!r}. Give every pair, and each metric with itself."
        )
    count, units = np.nan_to_num(count), np.nan_to_num(units)
    # A pair's moments are about the means of the units that have both; move them to each one's own.
    gap = np.nan_to_num(shared_mean - mean[:, :, None])
    scatter = np.maximum(count - 1, 0) * np.nan_to_num(matrices("covariance", "covariance"))
    scatter += count * gap * np.swapaxes(gap, 1, 2)
    varies = np.diagonal(scatter, axis1=1, axis2=2) > units * (ROUNDING * mean) ** 2
    scatter *= varies[:, :, None] & varies[:, None, :]
    mean[~varies] = [float(f"{value:.10g}") for value in mean[~varies]]  # alike in every fold
    size = rows.groupby(group)["units"].max().to_numpy()
    moments = Moments(list(keys), size, units, units, mean, scatter, count * gap, count)
    fold_of = dict(zip(rows["fold"], merged.tolist(), strict=True))
    moments = pool([moments], lambda key: key._replace(fold=fold_of[key.fold]))
    seen = {
        name: Counter(zip(rows["experiment"], rows["arm"], rows[f"attribute {name}"], strict=True))
        for name in labels.attributes
    }
    return MomentsTable(moments, Tally(seen, Counter(sizes.astype(int).to_dict())), list(metrics))


def _read_rows(source: Source, labels: Labels) -> pd.DataFrame:
    header = Header(source.name, source.sample.schema.names, [])
    text = {"experiment": labels.experiment, "arm": labels.arm} | {name: name for name in PAIR}
    text |= {f"attribute {name}": column for name, column in labels.attributes.items()}
    text |= {f"stratum {name}": name for name in labels.strata}
    text |= {"fold": "fold"} if naming.match_name("fold", header.columns) else {}
    wanted = text | {name: name for name in NUMBERS}
    table = tables.read_columns(source, {role: header.find(name) for role, name in wanted.items()})
    tidy = naming.label_rules(labels.control)
    rows = pd.DataFrame({"fold": ""}, table.index).assign(
        **{role: tables.labels(table[role], tidy.get(role, naming.to_label)) for role in text},
        **tables.numbers(table, NUMBERS, counts=["units", "count"]),
        place=f"{source.name} {source.row_word} " + table.index.astype(str),
    )
    _refuse(rows, (rows[PAIR] == "").any(axis=1), "lacks a metric. Fill it in.")
    count, finite = rows["count"], np.isfinite(rows[NUMBERS])
    sound = count.between(0, rows["units"]) & ((count < 2) | finite["covariance"])
    sound &= (count == 0) | (finite["mean"] & finite["other_mean"])
    sound &= ~((rows["metric"] == rows["other_metric"]) & (rows["covariance"] < 0))
    _refuse(
        rows,
        ~sound,
        "has moments that no units could give. It needs a count between 0 and 'units', both "
        "means and a covariance; a variance cannot be negative.",
    )
    return rows


def _refuse(rows: pd.DataFrame, faulty: pd.Series, fault: str) -> None:
    for place in rows["place"][faulty.to_numpy()][:1]:
        raise InputError(f"{place} {fault}")
