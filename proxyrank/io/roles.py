"""The column mapping: which column of a table of summaries plays which role."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from proxyrank.errors import InputError, listing
from proxyrank.io import cells, files, naming, tables

LABELS = ("experiment", "arm", "metric", "domain", "snapshot")
EFFECT_SPREADS = ("variance", "se", "statistic", "lower", "upper")
ARM_SPREADS = ("unit_variance", "sd", "se")
ARM_ROLES = ("mean", "count", *ARM_SPREADS, "correlation")
CONTROL_ROLES = tuple(f"control_{role}" for role in ARM_ROLES)
NUMBERS = (*dict.fromkeys(("effect", *EFFECT_SPREADS, "covariance", *ARM_ROLES)), *CONTROL_ROLES)
ROLES = (*LABELS, "date", *NUMBERS)

SYNONYMS = {"se": "standard_error", "lower": "ci_lower", "upper": "ci_upper"}
HOW_TO_MAP = "or map it: `--column {0}=NAME`, in Python `columns={{'{0}': NAME}}`"


def read_rows(source: Any, columns: Mapping[str, str], where: Mapping[str, Any]) -> pd.DataFrame:
    """The rows of one or more tables, with a column per role and the place of each row."""
    if unknown := [role for role in columns if role not in ROLES]:
        raise InputError(f"{listing(unknown)} is not a role. Choose from {listing(ROLES, 50)}.")
    sources = [source] if isinstance(source, pd.DataFrame) else files.find_files(source)
    parts = []
    for part in sources:
        table = _filtered(tables.read_table(part), where)
        named_by_file = isinstance(part, Path) and str(part) != str(Path(str(source)))
        parts.append(_by_role(table, columns, part if named_by_file else None))
    return pd.concat(parts, ignore_index=True)


def place(row: pd.Series) -> str:
    return f"{row['origin']} {row['line']}"


def cell(row: pd.Series) -> str:
    arm = f", arm {row['arm']!r}" if row["arm"] else ""
    return f"{row['metric']!r} in experiment {row['experiment']!r}{arm}"


def refuse(rows: pd.DataFrame, faulty: pd.Series, role: str, fault: str) -> None:
    """Raise an error about the first faulty row, if there is one."""
    for _, row in rows[faulty].head(1).iterrows():
        raise InputError(f"{place(row)}: {role} of {cell(row)} is {row[role]:g}; {fault}")


def _filtered(table: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    source = table.attrs["source"]
    for name, value in where.items():
        column = table[naming.find_name(name, list(table), "column", source)]
        table = table[column == naming.find_name(str(value), list(column.unique()), name, source)]
    return table


def _by_role(table: pd.DataFrame, columns: Mapping[str, str], file: Path | None) -> pd.DataFrame:
    found = _find_columns(list(table), columns, table.attrs["source"], file is not None)
    rows = pd.DataFrame({"origin": f"{table.attrs['source']} {table.index.name}"}, table.index)
    rows = rows.assign(line=table.index, arm="")
    if file is not None:
        rows["experiment"] = file.name.removesuffix(".gz").rsplit(".", 1)[0]
    for role, name in found.items():
        if role in LABELS:
            codes, spellings = pd.factorize(table[name])
            rows[role] = spellings.map(cells.to_label).take(codes)
        else:
            rows[role] = (tables.times if role == "date" else tables.numbers)(table, name)
    for role in ("experiment", "metric"):
        for line in rows.index[rows[role] == ""][:1]:
            raise InputError(
                f"{tables.place(table, line)} names no {role}. Fill in the cell, or delete the row."
            )
    return rows


def _find_columns(
    header: Sequence[str], columns: Mapping[str, str], source: str, named_by_file: bool
) -> dict[str, str]:
    """Mapped columns, then those that bear a role's name and that the mapping leaves room for."""
    found = {
        role: naming.find_name(name, header, "column", source) for role, name in columns.items()
    }
    free = [name for name in header if name not in found.values()]
    spreads = {*EFFECT_SPREADS, *ARM_SPREADS}
    overruled = spreads if spreads & {*columns} - {"lower", "upper"} else set()
    if {"lower", "upper"} & {*columns}:
        overruled = spreads - {"lower", "upper"}
    for role in [role for role in ROLES if role not in {*columns, *overruled}]:
        synonym = SYNONYMS.get(role, role)
        if name := naming.match_name(role, free) or naming.match_name(synonym, free):
            found[role] = name

    per_arm = "mean" in columns or ("mean" in found and "effect" not in found)
    kind: tuple[str, ...] = ("effect", *EFFECT_SPREADS, "covariance", "correlation")
    if per_arm:
        kind = (*ARM_ROLES, *CONTROL_ROLES)
    if stray := [role for role in columns if role in NUMBERS and role not in kind]:
        raise InputError(
            f"{listing(stray)} has no meaning beside {kind[0]!r}. Map {listing(kind[1:], 50)}."
        )
    found = {role: name for role, name in found.items() if role in kind or role not in NUMBERS}
    needs: list[tuple[str, ...]] = (
        [("metric",)] if named_by_file else [("experiment",), ("metric",)]
    )
    if not per_arm:
        needs += [("effect", "mean"), EFFECT_SPREADS[:4], (*EFFECT_SPREADS[:3], "upper")]
    elif "control_mean" in found:
        needs += [("count",), ARM_SPREADS, ("control_count",), CONTROL_ROLES[2:5]]
    else:
        needs += [("count",), ARM_SPREADS, ("arm",)]
    for choices in needs:
        if not found.keys() & choices:
            raise InputError(
                f"{source} has no column {' or '.join(map(repr, choices))}; its columns are "
                f"{listing(header, 20)}. Rename one, {HOW_TO_MAP.format(choices[0])}. "
                "Unit-level rows go to `summarize` first."
            )
    return found
