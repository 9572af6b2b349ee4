"""What rows say besides their metrics: experiments' attributes, and what had to be left out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Exclusion
from proxyrank.io import cells, entries, naming
from proxyrank.io.units.rows import Rows


@dataclass
class Tally:
    """A task that is its own result."""

    # For each attribute, how many rows have each (experiment, arm, value).
    seen: dict[str, Counter[tuple[str, str, str]]] = field(default_factory=dict)
    unassigned: Counter[str] = field(default_factory=Counter)
    infinite: set[tuple[str, str, str]] = field(default_factory=set)
    varying: set[str] = field(default_factory=set)  # already shown to describe units, not tests

    def add(self, rows: Rows) -> None:
        self.unassigned += rows.unassigned
        self.infinite |= rows.infinite
        for name, column in rows.attributes.items():
            if name in self.varying:
                continue
            values = cells.to_text(column) if pa.types.is_nested(column.type) else column
            pairs = pa.table(
                {"code": rows.codes, "value": _day(values) if name == "date" else values}
            )
            distinct = pairs.group_by(["code", "value"], use_threads=False).aggregate(
                [([], "count_all")]
            )
            text = cells.to_text(distinct["value"].combine_chunks()).fill_null("").to_pylist()
            seen = self.seen.setdefault(name, Counter())
            counted = zip(
                distinct["code"].to_pylist(), text, distinct["count_all"].to_pylist(), strict=True
            )
            for code, value, count in counted:
                experiment, arm, _ = rows.groups[code]
                seen[experiment, arm, naming.to_label(value)] += count
            filled = {(experiment, value) for experiment, _, value in seen if value}
            if name != "date" and len(filled) > len(dict(filled)):
                self.varying.add(name)

    def finish(self) -> Self:
        return self

    def merge(self, results: list["Tally"]) -> "Tally":
        merged = Tally()
        for result in results:
            merged.unassigned += result.unassigned
            merged.infinite |= result.infinite
            for name, counts in result.seen.items():
                merged.seen.setdefault(name, Counter()).update(counts)
        return merged

    def counts(self, name: str) -> pd.DataFrame:
        """An attribute's `rows`, by `experiment`, `arm` and `value`."""
        lines = [(*key, count) for key, count in sorted(self.seen[name].items())]
        return pd.DataFrame(lines, columns=["experiment", "arm", "value", "rows"])

    def attributes(self, asked: bool) -> dict[str, pd.Series | Exclusion]:
        """Each attribute's values by experiment, or why it has none."""
        frames = {name: self.counts(name) for name in self.seen}
        return {
            name: entries.attribute(frame["value"], frame["experiment"], name, asked=asked)
            for name, frame in frames.items()
        }


def _day(column: pa.Array) -> pa.Array:
    """Times without their hours, so that an experiment has few distinct ones."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.date32())
    if cells.is_text(column):
        return pc.replace_substring_regex(column, r"[T ]\d\d?:\d\d.*", "")
    return column
