"""The column mapping: which column of a table of summaries plays which role."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from proxyrank.errors import InputError, listing
from proxyrank.io import files, naming, tables
from proxyrank.io.sources.batches import Source

LABELS = ("experiment", "arm", "metric", "domain", "snapshot", "date")
EFFECT_SPREADS = ("variance", "se", "statistic", "lower", "upper")
ARM_SPREADS = ("unit_variance", "sd", "se")
ARM_ROLES = ("mean", "count", *ARM_SPREADS, "correlation")
CONTROL_ROLES = tuple(f"control_{role}" for role in ARM_ROLES)
NUMBERS = (*dict.fromkeys(("effect", *EFFECT_SPREADS, "covariance", *ARM_ROLES)), *CONTROL_ROLES)
COUNTS = ("count", "control_count")
CROSS_CHECKS = ("p_value", "lift")  # only compared with the rest, so a cell may hold anything
ROLES = (*LABELS, *NUMBERS, *CROSS_CHECKS)

SYNONYMS = {
    "se": ("standard_error", "std_err"),
    "lower": ("ci_lower",),
    "upper": ("ci_upper",),
    "p_value": ("p.value", "pval"),
    "lift": ("percentChange",),
}
HOW_TO_MAP = "or map it: `--column {0}=NAME`, in Python `columns={{'{0}': NAME}}`"


def read_rows(
    source: Any, columns: Mapping[str, str], where: Mapping[str, Any], control: object
) -> pd.DataFrame:
    """The rows of one or more tables, with a column per role and the place of each row."""
    if unknown := [role for role in columns if role not in ROLES]:
        raise InputError(f"{listing(unknown)} is not a role. Choose from {listing(ROLES, 50)}.")
    alone = files.in_memory(source) or (isinstance(source, str | Path) and Path(source).is_file())
    parts = [_read_text(part, columns, where, not alone) for part in tables.open_tables(source)]
    for name, value in where.items():
        found = [tables.labels(part[f"where {name}"]) for part in parts]
        known = list(pd.concat(found).unique())
        label = naming.match_label(value, known)
        label = label or naming.find_name(str(value), known, name, files.describe(source))
        parts = [part[column == label] for part, column in zip(parts, found, strict=True)]
    rows = pd.concat([_by_role(part, control) for part in parts], ignore_index=True)
    if rows.empty:
        raise InputError(f"{files.describe(source)} has no such rows. Check the file and filters.")
    if "effect" in rows and "mean" in rows:
        raise InputError(
            f"{files.describe(source)} mixes tables of effects with tables of arms' means. Read "
            "each kind on its own."
        )
    return rows.fillna({role: "" for role in LABELS if role in rows})


def place(row: pd.Series) -> str:
    return f"{row['origin']} {row['line']}"


def cell(row: pd.Series) -> str:
    arm = f", arm {row['arm']!r}" if row["arm"] else ""
    return f"{row['metric']!r} in experiment {row['experiment']!r}{arm}"


def refuse(rows: pd.DataFrame, faulty: pd.Series, role: str, fault: str) -> None:
    """Raise an error about the first faulty row, if there is one."""
    for _, row in rows[faulty].head(1).iterrows():
        raise InputError(f"{place(row)}: {role} of {cell(row)} is {row[role]:g}; {fault}")


def _read_text(
    source: Source, columns: Mapping[str, str], where: Mapping[str, Any], named_by_file: bool
) -> pd.DataFrame:
    """Only the columns that have a role, or that filter the rows."""
    header = source.sample.schema.names
    found = _find_columns(header, columns, source.name, named_by_file)
    for name in where:
        found[f"where {name}"] = naming.find_name(name, header, "column", source.name)
    table = tables.read_columns(source, found)
    if "experiment" not in table:
        table["experiment"] = Path(source.name).name.removesuffix(".gz").rsplit(".", 1)[0]
    return table


def _by_role(table: pd.DataFrame, control: object) -> pd.DataFrame:
    rows = pd.DataFrame({"origin": f"{table.attrs['source']} {table.index.name}"}, table.index)
    rows = rows.assign(line=table.index, arm="")
    rows = rows.assign(**tables.numbers(table, table.columns.intersection(NUMBERS), COUNTS))
    tidy = naming.label_rules(control)
    for role in table.columns.intersection(LABELS):
        rows[role] = tables.labels(table[role], tidy.get(role, naming.to_label))
    for role in table.columns.intersection(CROSS_CHECKS):
        text = table[role].str.replace(",", ".").str.removesuffix("%")
        rows[role] = pd.to_numeric(text, errors="coerce").astype(float)
    if "arm" in table:
        rows["several_arms"] = table["arm"].str.lower().isin(naming.SEVERAL_ARMS)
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
        names = [role, *SYNONYMS.get(role, ())]
        if role == "lift":  # other tools' adjusted lifts stand beside means that are sound
            names.remove(role)
        if role in ("lower", "upper", "p_value") and "effect" in found:  # as effect_size_ci_lower
            names = [f"{found['effect']}_{name}" for name in names] + names
        if name := next(filter(None, (naming.match_name(name, free) for name in names)), None):
            found[role] = name
    for role in ("lower", "upper"):
        if "sequential" in found.get(role, "").lower():
            raise InputError(
                f"{source}: {found[role]!r} bounds a sequential interval, which is wider than a "
                "normal one and gives no standard error. Map 'se', or a fixed-horizon interval."
            )

    per_arm = "mean" in columns or ("mean" in found and "effect" not in found)
    kind: tuple[str, ...] = ("effect", *EFFECT_SPREADS, "covariance", "correlation")
    if per_arm:
        kind = (*ARM_ROLES, *CONTROL_ROLES)
    if stray := [role for role in columns if role in NUMBERS and role not in kind]:
        raise InputError(
            f"{listing(stray)} has no meaning beside {kind[0]!r}. Map {listing(kind[1:], 50)}."
        )
    kept = (*LABELS, *kind, "lift" if per_arm else "p_value")
    found = {role: name for role, name in found.items() if role in kept}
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
