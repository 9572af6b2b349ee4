"""What to read from unit-level rows, and which means to take, with every name checked."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proxyrank.archive import Cause, Exclusion, Settings
from proxyrank.errors import InputError, listing
from proxyrank.io.cells import CellError, to_numbers
from proxyrank.io.entries import check_metric_count
from proxyrank.io.naming import as_list, find_name, match_name

USUAL_ATTRIBUTES = ("date", "domain")
MAX_METRICS = 1_000
TAKEN_NAMES = ("experiment", "metric", "other_metric", "arm", "parent", "fold", "composite")
COUNTER_ROWS = 30  # a day's number may rise with each row of a shorter table
ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")  # id, user_id, userId
# What pandas, R, Spark and this package call row numbers, or a column with no name.
UNNAMED = re.compile(r"Unnamed: [\d.]+|index|level_0|__index_level_\d+__|\.\.\.1|column \d+")


class Header(NamedTuple):
    """What a source holds."""

    where: str
    columns: list[str]
    numeric: list[str]
    repeated: frozenset[str] = frozenset()  # names that several columns have
    not_metrics: Mapping[str, str] = {}  # columns that look numeric, and why they are no metrics

    def find(self, name: str) -> str:
        return find_name(str(name), self.columns, "column", self.where)


class Term(NamedTuple):
    """A column to average, over the rows that also have the column `beside`."""

    column: str
    beside: str | None = None


@dataclass(frozen=True)
class Labels:
    """The columns that say where a row belongs, and how to read its cells."""

    experiment: str
    arm: str
    unit: str | None  # the randomised unit: the cluster, if there are clusters
    clustered: bool
    attributes: dict[str, str]
    control: str
    strata: tuple[str, ...] = ()
    attributes_asked: bool = False  # or only found under their usual names
    named: tuple[str, ...] = ()  # columns of numbers that the user named
    blank_as_zero: tuple[str, ...] = ()
    possible_ids: tuple[str, ...] = ()  # watched for repeated units, when no unit is named

    @property
    def columns(self) -> list[str]:
        named = (self.experiment, self.arm, self.unit, *self.strata, *self.attributes.values())
        return list(dict.fromkeys(filter(None, named)))


@dataclass(frozen=True)
class Metrics:
    """The metrics, north star first. Their terms come first, then covariates and denominators."""

    names: list[str]
    terms: list[Term]
    denominators: dict[int, int]  # by position among the terms
    covariates: dict[int, int]
    covariate_names: dict[str, str]
    named_columns: list[str]  # of the north star, ratios and covariates, which are never guessed
    skipped: list[Exclusion]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(term.column for term in self.terms))

    def using(self, column: str) -> list[bool]:
        """Which metrics are that column, or have it as numerator or denominator."""
        return [column in term for term in self.terms[: len(self.names)]]


def find_labels(header: Header, asked: Settings) -> Labels:
    cluster, randomised = asked.cluster, asked.cluster or asked.unit
    given = {
        "experiment": asked.experiment,
        "arm": asked.arm,
        "cluster" if cluster else "unit": randomised,
    }
    for role, name in given.items():
        if name is not None and not match_name(str(name), header.columns):
            raise InputError(
                f"{header.where} has no column {name!r}. Name the {role}'s column with `--{role}`, "
                f"in Python `{role}=`: one of {listing(header.columns, 50)}."
            )
    roles = [header.find(name) for name in given.values() if name is not None]
    strata = tuple(map(header.find, asked.strata or ()))
    if len({*roles, *strata}) < len(roles) + len(strata):
        raise InputError(
            f"{listing([*roles, *strata])} must be different columns. Name each role's own."
        )
    attributes = asked.attributes
    if attributes is None:
        attributes = {name: name for name in USUAL_ATTRIBUTES if match_name(name, header.columns)}
    for name in attributes:
        if name in TAKEN_NAMES or "/" in name:
            raise InputError(f"an attribute cannot be called {name!r}. Give it another name.")
    found = {name: header.find(column) for name, column in attributes.items()}
    return Labels(
        experiment=roles[0],
        arm=roles[1],
        unit=roles[2] if randomised else None,
        clustered=bool(cluster),
        attributes=found,
        control=str(asked.control),
        strata=strata,
        attributes_asked=asked.attributes is not None,
    )


def find_metrics(
    header: Header,
    north_star: str,
    metrics: Sequence[str] | None,
    ratios: Mapping[str, Sequence[str]],
    covariates: Mapping[str, str],
    labels: Sequence[str],
) -> Metrics:
    """Without a list of metrics, take every numeric column that is no id and has no other role."""
    quotients = {name: _quotient(header, name, parts) for name, parts in ratios.items()}
    known = [name for name in header.columns if name not in labels] + list(quotients)

    def find(name: str) -> str:
        return find_name(str(name), known, "metric", header.where)

    if (star := match_name(str(north_star), known)) is None:
        raise InputError(
            f"{header.where}: the north star {north_star!r} is not among the metrics. Choose one "
            f"of {listing(known, 50)}. If these are new tests that lack it, add `--new`, in Python "
            "`need_north_star=False`."
        )
    adjusted = {find(metric): find(covariate) for metric, covariate in covariates.items()}
    in_use = {*adjusted.values(), *quotients, star}
    unused = [name for name in known if name not in in_use]
    skipped = []
    if metrics is None:
        unused = [name for name in unused if not UNNAMED.fullmatch(name)]
        reasons = {name: _why_no_metric(name, header) for name in unused}
        skipped = [
            Exclusion("", name, why, Cause.NOT_A_METRIC) for name, why in reasons.items() if why
        ]
        metrics = [name for name, why in reasons.items() if not why]
    check_metric_count(len(metrics), header.where, MAX_METRICS)
    extra = [name for name in quotients if name not in adjusted.values()]
    names = list(dict.fromkeys([star, *map(find, metrics), *extra]))
    for metric, covariate in adjusted.items():
        if metric not in names or metric == covariate:
            raise InputError(
                f"{covariate!r} cannot be the covariate of {metric!r}. Pair one of "
                f"{listing(names)} with a column measured before the experiment."
            )

    averaged = list(dict.fromkeys([*names, *adjusted.values()]))
    terms = [quotients.get(name, Term(name)) for name in averaged]
    denominators = {}
    for position, name in enumerate(averaged):
        if name in quotients:
            denominators[position] = len(terms)
            terms.append(Term._make(reversed(quotients[name])))
    positions = {averaged.index(y): averaged.index(x) for y, x in adjusted.items()}
    given = [quotients.get(name, Term(name)) for name in (*in_use, *adjusted)]
    named = sorted({column for term in given for column in term if column})
    return Metrics(names, terms, denominators, positions, adjusted, named, skipped)


def ratio_columns(name: str, parts: Sequence[str]) -> tuple[str, str]:
    if len(as_list(parts)) != 2:
        raise InputError(f"the ratio {name!r} needs two columns: a numerator and a denominator.")
    return parts[0], parts[1]


def row_counters(first_rows: Mapping[str, pa.Array]) -> dict[str, str]:
    """The columns that mostly go up by one from row to row, and why they are no metrics."""
    found = {}
    for name, column in first_rows.items():
        with suppress(CellError):
            steps = np.diff(np.nan_to_num(to_numbers(column), posinf=0, neginf=0))
            if len(steps) >= COUNTER_ROWS and np.mean(steps == 1) > 0.9:
                found[name] = (
                    "the column counts the rows; give it as the unit, or list it among the metrics"
                )
    return found


def _why_no_metric(name: str, header: Header) -> str:
    if name not in header.numeric:
        return "the column is not numeric"
    if ID_NAME.search(name):
        return "the column is named as an id; give it as the unit, or list it among the metrics"
    return header.not_metrics.get(name, "")


def _quotient(header: Header, name: str, parts: Sequence[str]) -> Term:
    if name in header.columns:
        raise InputError(f"the ratio {name!r} has the name of a column. Give it another.")
    return Term(*map(header.find, parts))
