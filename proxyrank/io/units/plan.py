"""What to read from unit-level rows, and which means to take, with every name checked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from proxyrank.archive import Exclusion
from proxyrank.errors import InputError, listing
from proxyrank.io.naming import find_name, match_name

USUAL_ATTRIBUTES = ("date", "domain")
TAKEN_NAMES = ("experiment", "metric", "other_metric", "arm", "parent", "fold", "composite")
ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")  # id, user_id, userId


class Header(NamedTuple):
    """What a source holds."""

    where: str
    columns: list[str]
    numeric: list[str]

    def find(self, name: str) -> str:
        return find_name(str(name), self.columns, "column", self.where)


class Term(NamedTuple):
    """A column to average, over the rows that also have the column `beside`."""

    column: str
    beside: str | None = None


@dataclass(frozen=True)
class Labels:
    """The columns that say where a row belongs."""

    experiment: str
    arm: str
    unit: str | None  # the randomised unit: the cluster, if there are clusters
    clustered: bool
    attributes: dict[str, str]

    @property
    def columns(self) -> list[str]:
        named = (self.experiment, self.arm, self.unit, *self.attributes.values())
        return list(dict.fromkeys(filter(None, named)))


@dataclass(frozen=True)
class Metrics:
    """The metrics, north star first. Their terms come first, then covariates and denominators."""

    names: list[str]
    terms: list[Term]
    denominators: dict[int, int]  # by position among the terms
    covariates: dict[int, int]
    skipped: list[Exclusion]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(term.column for term in self.terms))


def find_labels(
    header: Header,
    experiment: str,
    arm: str,
    unit: str | None,
    cluster: str | None,
    attributes: Sequence[str] | Mapping[str, str] | None,
) -> Labels:
    randomised = cluster or unit
    given = {"experiment": experiment, "arm": arm, "cluster" if cluster else "unit": randomised}
    for role, name in given.items():
        if name is not None and not match_name(str(name), header.columns):
            raise InputError(
                f"{header.where} has no column {name!r}. Name the {role}'s column with `--{role}`, "
                f"in Python `{role}=`: one of {listing(header.columns, 50)}."
            )
    roles = [header.find(name) for name in given.values() if name is not None]
    if len(set(roles)) < len(roles):
        raise InputError(f"{listing(roles)} must be different columns. Name each role's own.")
    if attributes is None:
        attributes = [name for name in USUAL_ATTRIBUTES if match_name(name, header.columns)]
    if not isinstance(attributes, Mapping):
        attributes = {name: name for name in as_list(attributes)}
    for name in attributes:
        if name in TAKEN_NAMES or "/" in name:
            raise InputError(f"an attribute cannot be called {name!r}. Give it another name.")
    found = {name: header.find(column) for name, column in attributes.items()}
    return Labels(roles[0], roles[1], roles[2] if randomised else None, bool(cluster), found)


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
    unused = [name for name in known if name not in {*adjusted.values(), *quotients, star}]
    skipped = []
    if metrics is None:
        skipped = [Exclusion("", n, why) for n in unused if (why := _why_no_metric(n, header))]
        metrics = [name for name in unused if not _why_no_metric(name, header)]
    extra = [name for name in quotients if name not in adjusted.values()]
    names = list(dict.fromkeys([star, *map(find, as_list(metrics)), *extra]))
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
    return Metrics(names, terms, denominators, positions, skipped)


def as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _why_no_metric(name: str, header: Header) -> str:
    if name not in header.numeric:
        return "the column is not numeric"
    if ID_NAME.search(name):
        return "the column is named as an id; give it as the unit, or list it among the metrics"
    return ""


def _quotient(header: Header, name: str, parts: Sequence[str]) -> Term:
    if name in header.columns:
        raise InputError(f"the ratio {name!r} has the name of a column. Give it another.")
    if len(as_list(parts)) != 2:
        raise InputError(f"the ratio {name!r} needs two columns: a numerator and a denominator.")
    return Term(*map(header.find, parts))
