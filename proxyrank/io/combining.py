"""Several archives as one, so that each week only the new tests need summarizing."""

import dataclasses
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array, Cause, Exclusion, Settings
from proxyrank.errors import InputError, listing
from proxyrank.io import entries, naming

# Settings that hold something for each metric or column, and so add up over archives.
_BY_METRIC = ("lower_is_better", "log", "ratios", "covariates", "winsorize", "blank_as_zero")


def combine(archives: Mapping[str, Archive], *, replace: bool = False) -> Archive:
    """Join archives, given by name, whose metrics were made alike. Each may lack some metrics.

    A test that two of them hold is an error, unless the later one may `replace` the earlier.
    """
    if len(archives) == 1:
        return next(iter(archives.values()))
    spellings = _common_spellings(archives)
    _check_alike(archives, spellings)
    parts, ledger = _latest_readings(archives, replace)
    metrics = list(dict.fromkeys(name for own in spellings.values() for name in own))
    count = sum(len(part.experiments) for part in parts.values())
    whole = any("covariance" in part.data for part in parts.values())
    entries.check_size(count, len(metrics), count * len(metrics) ** (2 if whole else 1))
    positions = {name: pd.Index(metrics).get_indexer(list(own)) for name, own in spellings.items()}

    def stacked(arrays: list[Array], axes: int) -> Array:
        """Join along the experiments, with the last `axes` widened to all the metrics."""
        widened = []
        for values, columns in zip(arrays, positions.values(), strict=True):
            wide = np.full(values.shape[:-axes] + (len(metrics),) * axes, np.nan)
            wide[..., *np.ix_(*[columns] * axes)] = values
            widened.append(wide)
        return np.concatenate(widened, axis=-axes - 1)

    estimates = [part.estimates for part in parts.values()]
    errors: dict[str, Any] = {
        "covariance": stacked([each.north_star_covariance for each in estimates], 1),
        "variance": stacked([each.variance for each in estimates], 1),
    }
    if whole:
        errors = {"covariance": stacked([part.known_covariance for part in parts.values()], 2)}
    attributes, unusable = _attributes(list(parts.values()))
    joined = Archive.from_arrays(
        stacked([each.effect for each in estimates], 1),
        metrics=metrics,
        north_star=metrics[0],
        experiments=[name for part in parts.values() for name in part.experiments],
        attributes=attributes,
        exclusions=dict.fromkeys([*ledger, *unusable]),
        settings=_settings([part.settings for part in parts.values()], metrics),
        **errors,
    )
    folds = [part.folds for part in parts.values() if part.folds is not None]
    if len(folds) == len(parts) and len({each.batch_shape for each in folds}) == 1:
        joined = joined.with_folds(
            stacked([each.effect for each in folds], 1),
            stacked([np.asarray(each.covariance) for each in folds], 2),
        )
    elif folds:
        reason = "the folds, which the archives do not all have in the same number"
        joined = joined.with_exclusions([Exclusion("", "folds", reason)])
    weights = _composites(parts, spellings)
    return joined if weights.empty else joined.with_composites(weights)


def _common_spellings(archives: Mapping[str, Archive]) -> dict[str, dict[str, str]]:
    """For each archive, its metrics' own names under the first spelling that any archive uses."""
    seen: dict[str, None] = {}
    spellings = {}
    for name, archive in archives.items():
        spellings[name] = naming.under_known_names(archive.metrics, seen)
        seen |= dict.fromkeys(spellings[name])
    return spellings


def _check_alike(archives: Mapping[str, Archive], spellings: dict[str, dict[str, str]]) -> None:
    for (first, ours), (second, theirs) in combinations(spellings.items(), 2):
        if next(iter(ours)) != next(iter(theirs)):
            raise InputError(
                f"{first} has the north star {archives[first].north_star!r}, and {second} has "
                f"{archives[second].north_star!r}. Name one with `--north-star`."
            )
        shared = {own: theirs[metric] for metric, own in ours.items() if metric in theirs}
        for difference in archives[first].settings.differences(archives[second].settings, shared):
            raise InputError(
                f"in {second}, {difference} as in {first}. Make it again with `summarize --like`."
            )


def _latest_readings(
    archives: Mapping[str, Archive], replace: bool
) -> tuple[dict[str, Archive], list[Exclusion]]:
    """Each archive without the tests that a later one holds, and the ledger of them all."""
    holder: dict[str, str] = {}
    for name, archive in archives.items():
        tests = [*archive.attribute("parent").tolist(), *(x.experiment for x in archive.invalid)]
        if not replace and (again := [test for test in dict.fromkeys(tests) if test in holder]):
            raise InputError(
                f"{holder[again[0]]} and {name} both hold {listing(again, 3)}. To keep the reading "
                "that is listed last, add `--replace`, in Python `replace=True`."
            )
        holder |= dict.fromkeys(tests, name)
    for alike in naming.respellings(holder):
        raise naming.respelling_error(alike, "experiment", listing(map(holder.get, alike)))
    parts, ledger = {}, []
    for name, archive in archives.items():
        tests = archive.attribute("parent").tolist()
        parts[name] = archive.take(np.array([holder[test] == name for test in tests], bool))
        ledger += [line for line in parts[name].ledger if holder.get(line.experiment, name) == name]
        ledger += [
            Exclusion(
                test, "", f"the reading in {name}, replaced by {holder[test]}", Cause.REPLACED
            )
            for test in dict.fromkeys(tests)
            if holder[test] != name
        ]
    return parts, ledger


def _attributes(parts: list[Archive]) -> tuple[dict[str, Array], list[Exclusion]]:
    """Every attribute that any archive has, missing for the experiments of the others."""
    frames = [
        pd.DataFrame(
            {name: v.values for name, v in part.data.coords.items() if v.dims == ("experiment",)}
            | part.estimates.design
            | {"parent": part.attribute("parent")}
        ).drop(columns="experiment")
        for part in parts
    ]
    attributes, ledger = {}, []
    for name, values in pd.concat(frames, ignore_index=True).items():
        if values.dtype.kind in "biufM":
            attributes[name] = values.to_numpy()
        elif name == "date":
            reason = "some archives have dates and others numbers. Write dates as 2026-03-31"
            ledger.append(Exclusion("", name, reason, Cause.UNUSABLE_ATTRIBUTE))
        else:
            attributes[name] = values.fillna("").to_numpy(str)
    return attributes, ledger


def _settings(records: list[Settings], metrics: list[str]) -> Settings:
    """The last archive's settings, with what the others say of their own metrics and tests."""
    merged: dict[str, Any] = {}
    for record in records:
        merged |= record.to_json()
    for name in _BY_METRIC:
        stated = [record[name] for record in records if name in record]
        if stated and isinstance(stated[0], dict):
            merged[name] = {key: value for part in stated for key, value in part.items()}
        elif stated:
            names = (naming.match_name(own, metrics) or own for part in stated for own in part)
            merged[name] = list(dict.fromkeys(names))
    caps: dict[str, dict] = {}
    for record in records:
        for column, by_experiment in (record.caps or {}).items():
            caps.setdefault(column, {}).update(by_experiment)
    sources = dict.fromkeys(record.covariance_source or "given as arrays" for record in records)
    return dataclasses.replace(
        Settings.from_json(merged),
        metrics=tuple(metrics),
        caps=caps if "caps" in merged else None,
        covariance_source="; ".join(sources),
        integrity=tuple(dict.fromkeys(text for each in records for text in each.integrity or ())),
    )


def _composites(parts: Mapping[str, Archive], spellings: dict[str, dict[str, str]]) -> pd.DataFrame:
    rows: dict[str, dict[str, float]] = {}
    for name, part in parts.items():
        matrix = () if part.estimates.weights is None else part.estimates.weights
        for composite, weights in zip(part.composites, matrix, strict=True):
            recipe = {m: w for m, w in zip(spellings[name], weights, strict=True) if w}
            if rows.setdefault(composite, recipe) != recipe:
                raise InputError(
                    f"{name} gives the composite {composite!r} other weights. Rename one."
                )
    return pd.DataFrame(rows).T
