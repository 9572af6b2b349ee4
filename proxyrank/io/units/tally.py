"""What rows say besides their metrics: experiments' attributes, and what had to be left out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Cause, Exclusion
from proxyrank.errors import InputError
from proxyrank.io import cells, entries
from proxyrank.io.units.rows import Rows


@dataclass
class Tally:
    """A task that is its own result."""

    seen: dict[str, set[tuple[str, str]]] = field(default_factory=dict)  # (experiment, value)
    unassigned: Counter[str] = field(default_factory=Counter)
    infinite: set[tuple[str, str, str]] = field(default_factory=set)

    def add(self, rows: Rows) -> None:
        self.unassigned += rows.unassigned
        self.infinite |= rows.infinite
        for name, column in rows.attributes.items():
            pairs = pa.table(
                {"code": rows.codes, "value": _day(column) if name == "date" else column}
            )
            distinct = pairs.group_by(["code", "value"], use_threads=False).aggregate([])
            text = cells.to_text(distinct["value"].combine_chunks()).fill_null("").to_pylist()
            experiments = [rows.arms[code][0] for code in distinct["code"].to_pylist()]
            seen = self.seen.setdefault(name, set())
            seen.update(zip(experiments, map(cells.to_label, text), strict=True))
            if name != "date" and len(seen) > 2 * len({experiment for experiment, _ in seen}):
                self.attributes()  # refuses at once a column that is no attribute

    def finish(self) -> Self:
        return self

    def merge(self, results: list["Tally"]) -> "Tally":
        merged = Tally()
        for result in results:
            merged.unassigned += result.unassigned
            merged.infinite |= result.infinite
            for name, pairs in result.seen.items():
                merged.seen.setdefault(name, set()).update(pairs)
        return merged

    def attributes(self) -> dict[str, pd.Series]:
        """Each attribute's values, by experiment."""
        found = {}
        for name, pairs in self.seen.items():
            frame = pd.DataFrame(sorted(pairs), columns=["experiment", "value"])
            try:
                values = cells.to_times(frame["value"]) if name == "date" else frame["value"]
            except cells.CellError as error:
                experiment = frame["experiment"][error.position]
                raise InputError(f"the date of experiment {experiment!r}: {error}") from None
            found[name] = entries.attribute(values, frame["experiment"], name)
        return found

    def exclusions(self) -> list[Exclusion]:
        return [
            Exclusion(
                name,
                "",
                f"rows that name no {'arm' if name else 'experiment'}: {count:,}",
                Cause.UNASSIGNED_ROWS,
            )
            for name, count in sorted(self.unassigned.items())
        ]


def _day(column: pa.Array) -> pa.Array:
    """Times without their hours, so that an experiment has few distinct ones."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.date32())
    if cells.is_text(column):
        return pc.replace_substring_regex(column, r"[T ]\d\d?:\d\d.*", "")
    return column
