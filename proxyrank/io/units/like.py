"""The options that repeat, on new rows, how an archive's or a proxy's metrics were made."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from proxyrank import storage
from proxyrank.archive import Archive, Cause, Exclusion, Settings
from proxyrank.errors import InputError, listing
from proxyrank.io.naming import match_name
from proxyrank.io.units.plan import Header


def settings_of(like: Any) -> Settings:
    """The record of an archive, a proxy, or a file of either, with the north star named first."""
    if isinstance(like, str | PathLike) and Path(like).suffix.lower() == ".json":
        saved = storage.load_json(like, "proxy")
        settings = Settings.from_json(saved.get("settings") or {})
        names = [saved.get("north_star"), *(settings.metrics or saved.get("metrics", ()))]
    else:
        made = Archive.load(like) if isinstance(like, str | PathLike) else like
        if not isinstance(getattr(made, "settings", None), Settings):
            raise InputError("`like` takes an archive, a proxy, or the path of either.")
        settings = made.settings
        names = [made.north_star, *(settings.metrics or made.metrics)]
    if settings.ratios is None or settings.log:
        raise InputError(
            "`like` needs an archive or proxy that records how its metrics were made from "
            "unit-level rows. One that was read from a table, and a proxy saved by 0.1.0, do not. "
            "Pass an archive from `summarize`, or give the options themselves."
        )
    return dataclasses.replace(settings, metrics=tuple(dict.fromkeys(map(str, names))))


def completed(asked: Settings, like: Settings, header: Header) -> tuple[Settings, list[Exclusion]]:
    """The options `asked`, with the rest taken from `like`, and the metrics that the rows lack."""
    if like.caps and like.winsorize is None and asked.winsorize is None:
        raise InputError(
            f"{listing(like.caps)} was capped, and files saved by 0.1.0 do not say at which "
            "quantiles. Give them with `--winsorize`."
        )
    ratios, covariates = like.ratios or {}, like.covariates or {}

    def columns(metric: str) -> list[str]:
        names = [metric, *([covariates[metric]] if metric in covariates else [])]
        return [column for name in names for column in ratios.get(name, (name,))]

    star, *candidates = like.metrics or ()
    lacking = {
        metric: [name for name in columns(metric) if not match_name(name, header.columns)]
        for metric in (star, *(asked.metrics or candidates))
    }
    made = [metric for metric, absent in lacking.items() if not absent]
    if not set(made) - {star}:
        raise InputError(
            f"{header.where} has none of the metrics to be made: it lacks the columns "
            f"{listing(dict.fromkeys(name for absent in lacking.values() for name in absent))}. "
            "Give them those names."
        )
    if lacking[star] and match_name(star, header.columns):  # it would be made another way
        raise InputError(
            f"{header.where} lacks {listing(lacking[star])}, which {star!r} needs. Add it."
        )
    used = {*made, *(covariates[metric] for metric in made if metric in covariates)}
    used |= {column for metric in made for column in columns(metric)}

    def needed(entries: Mapping[str, Any] | None) -> dict[str, Any]:
        return {name: value for name, value in (entries or {}).items() if name in used}

    attributes = like.attributes and {
        name: column
        for name, column in like.attributes.items()
        if match_name(column, header.columns)
    }
    repeated = dataclasses.replace(
        like,
        metrics=tuple(made),
        ratios=needed(ratios),
        covariates={metric: covariates[metric] for metric in made if metric in covariates},
        winsorize=needed(like.winsorize),
        lower_is_better=tuple(m for m in like.lower_is_better or () if m in (star, *made)),
        blank_as_zero=tuple(name for name in like.blank_as_zero or () if name in used),
        blank_as_missing=tuple(name for name in like.blank_as_missing or () if name in used),
        attributes=attributes,
        cluster=None if asked.unit else like.cluster,
    )
    ledger = [
        Exclusion("", metric, f"the rows have no column {listing(absent)}", Cause.NOT_MEASURED)
        for metric, absent in lacking.items()
        if absent and metric != star
    ]
    return Settings.from_json(repeated.to_json() | asked.to_json()), ledger
