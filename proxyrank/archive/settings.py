"""How an archive's metrics were made, as one record that can be stored, compared and repeated."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, get_args, get_origin

from proxyrank.errors import InputError

Range = tuple[float, float]


class Definition(NamedTuple):
    """How one metric was made. None marks what its source did not state."""

    lower_is_better: bool | None
    relative: bool | None
    log: bool | None
    ratio: tuple[str, ...] | None  # numerator and denominator; empty for a plain column
    covariate: str | None  # empty without CUPED
    winsorize: tuple[Range, ...] | None  # the quantiles for each of its columns; (0, 1) is no cap
    blank_as_zero: tuple[bool, ...] | None  # for each of its columns


class Difference(NamedTuple):
    """One way in which two records define a metric differently."""

    metric: str
    setting: str  # a field of `Definition`
    expected: Any
    found: Any

    def __str__(self) -> str:
        found, expected = (_in_words(self.setting, value) for value in (self.found, self.expected))
        return f"{self.metric!r} is {found}, where it should be {expected}"


@dataclass(frozen=True, eq=False, repr=False)
class Settings(Mapping[str, Any]):
    """How an archive was made. None marks what its source did not state.

    A table of effects, for one, does not say whether they are lifts, or whether they were capped.
    The record can also be read as a mapping, which holds its JSON form.
    """

    covariance_source: str | None = None
    covariance_assumed: bool | None = None  # borrowed from elsewhere, in place of measured
    # The metrics' definitions. Names of columns are spelled as in the source.
    metrics: tuple[str, ...] | None = None  # north star first
    lower_is_better: tuple[str, ...] | None = None  # stored with their signs changed
    relative: bool | None = None
    log: tuple[str, ...] | None = None  # ratios that are stored as their logs
    ratios: Mapping[str, tuple[str, str]] | None = None
    covariates: Mapping[str, str] | None = None
    winsorize: Mapping[str, Range] | None = None  # quantiles, by column
    caps: Mapping[str, Mapping[str, Range]] | None = None  # their values, by column and experiment
    blank_as_zero: tuple[str, ...] | None = None  # columns
    blank_as_missing: tuple[str, ...] | None = None  # metrics kept though blanks differ by arm
    # The design.
    experiment: str | None = None
    arm: str | None = None
    control: str | None = None  # the control arm's label
    unit: str | None = None
    cluster: str | None = None
    strata: tuple[str, ...] | None = None
    attributes: Mapping[str, str] | None = None
    allocation: str | Mapping[str, float] | None = None  # if one plan served every experiment
    min_units: int | None = None
    max_effect: float | None = None
    folds: int | None = None
    salt: str | None = None
    snapshot: str | float | None = None
    integrity: tuple[str, ...] | None = None  # what the checks found, in sentences
    other: Mapping[str, Any] = field(default_factory=dict)  # a caller's own entries

    @classmethod
    def from_json(cls, entries: Mapping[str, Any]) -> Self:
        """From what `to_json` gave, or any mapping of values that JSON can hold."""
        if not isinstance(entries, Mapping):
            raise InputError(f"the settings are {entries!r}. Give names with their values.")
        kinds = {each.name: get_args(each.type) for each in fields(cls) if each.name != "other"}
        stated = {n: _with_tuples(v) for n, v in entries.items() if n in kinds and v is not None}
        for name, value in stated.items():
            container = get_origin(kinds[name][0])
            if container and not isinstance(value, container):
                raise InputError(f"the setting {name!r} cannot be {value!r}. Make the file again.")
        other = {name: value for name, value in entries.items() if name not in stated}
        return cls(**stated, other=other)

    def to_json(self) -> dict[str, Any]:
        """What was stated, as plain lists and dicts."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        other = values.pop("other")
        stated = {name: value for name, value in values.items() if value is not None}
        return json.loads(json.dumps({**other, **stated}))

    def definition(self, metric: str) -> Definition:
        """How a metric was made. Names of columns are in lower case, so that they compare."""
        ratio = None if self.ratios is None else self.ratios.get(metric, ())
        columns = ratio or (metric,)
        quantiles, zeroed, covariates = self.winsorize, self.blank_as_zero, self.covariates
        if quantiles is None and self.caps is not None and not set(columns) & set(self.caps):
            quantiles = {}  # format 1 kept the caps but not their quantiles
        return Definition(
            None if self.lower_is_better is None else metric in self.lower_is_better,
            self.relative,
            None if self.log is None else metric in self.log,
            None if ratio is None else tuple(column.casefold() for column in ratio),
            None if covariates is None else covariates.get(metric, "").casefold(),
            None if quantiles is None else tuple(quantiles.get(c, (0, 1)) for c in columns),
            None if zeroed is None else tuple(column in zeroed for column in columns),
        )

    def differences(
        self, other: "Settings", metrics: Iterable[str] | Mapping[str, str]
    ) -> list[Difference]:
        """Where `other` defines some metrics differently. What either leaves unstated is skipped.

        Args:
            metrics: Their names, or a mapping from their names here to those in `other`.
        """
        names = metrics if isinstance(metrics, Mapping) else {name: name for name in metrics}
        return [
            Difference(name, setting, ours, theirs)
            for name, other_name in names.items()
            for setting, ours, theirs in zip(
                Definition._fields, self.definition(name), other.definition(other_name), strict=True
            )
            if ours is not None and theirs is not None and ours != theirs
        ]

    def __getitem__(self, name: str) -> Any:
        return self._json[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._json)

    def __len__(self) -> int:
        return len(self._json)

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={value!r}' for name, value in self.items())})"

    @cached_property
    def _json(self) -> dict[str, Any]:
        return self.to_json()


def _with_tuples(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _with_tuples(part) for name, part in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


def _in_words(setting: str, value: Any) -> str:
    match setting:
        case "lower_is_better":
            return "better when lower" if value else "better when higher"
        case "relative":
            return "a relative lift" if value else "an absolute difference"
        case "log":
            return "on the log scale" if value else "on its own scale"
        case "ratio":
            return f"the ratio {'/'.join(value)!r}" if value else "a plain column"
        case "covariate":
            return f"adjusted by {value!r}" if value else "unadjusted"
        case "winsorize":
            capped = [f"{low:g} and {high:g}" for low, high in value if (low, high) != (0, 1)]
            return f"capped at the quantiles {'; '.join(capped)}" if capped else "uncapped"
        case _:
            return "read with blanks as zero" if any(value) else "read with blanks skipped"
