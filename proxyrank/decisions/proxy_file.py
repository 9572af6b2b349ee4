"""A proxy as JSON. Its `weights` apply to the metrics as measured; its `model` is for `predict`."""

import json
from dataclasses import fields, is_dataclass
from types import NoneType
from typing import TYPE_CHECKING, Any, get_args, get_origin

import numpy as np

from proxyrank import storage
from proxyrank.archive import Array, Settings
from proxyrank.decisions.matching import signs

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy


def write(proxy: "Proxy", path: storage.StrPath) -> None:
    """One entry on each line, with the weights first."""
    rest = _plain(proxy)
    del rest["metrics"], rest["weight"]
    first = {"north_star": proxy.north_star, "weights": proxy.weights.to_dict()}
    lines = (
        f"  {json.dumps(name)}: {json.dumps(value, default=_plain, allow_nan=False)}"
        for name, value in (storage.stamp("proxy") | first | rest).items()
    )
    with storage.atomic(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def restored(kind: Any, saved: dict[str, Any]) -> Any:
    """The proxy in a file's entries. What a damaged file lacks raises a built-in error."""
    saved = _migrated(saved)
    weights, settings = dict(saved["weights"]), Settings.from_json(saved["settings"])
    weight = signs(settings, weights) * list(weights.values())
    return _converted(kind, saved | {"metrics": list(weights), "weight": weight})


def _migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held its weights and recipes with the signs of lower-is-better metrics changed."""
    if "experience" not in saved:
        return saved
    settings = {name: saved[name] for name in ("lower_is_better", "relative")}

    def as_measured(weights: dict[str, float]) -> dict[str, float]:
        return {m: -w if m in saved["lower_is_better"] else w for m, w in weights.items()}

    unrecorded = ("candidates", "max_metrics", "share", "movement", "units", "north_star_error")
    return (
        saved
        | dict.fromkeys(unrecorded)
        | {
            "weights": as_measured(dict(zip(saved["metrics"], saved["weight"], strict=True))),
            "recipes": {name: as_measured(parts) for name, parts in saved["recipes"].items()},
            "settings": settings,
            "training": saved["experience"],
            "tests": {"fingerprints": saved["experience"]["fingerprints"], "composite": {}},
            "nonnegative": False,
            "guardrails": {},
            "steps": [],
            "failures": [],
        }
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.to_json()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.tolist()


def _converted(kind: Any, value: Any) -> Any:
    """A value of JSON as the type that its field declares."""
    parts = get_args(kind)
    if NoneType in parts:
        return None if value is None else _converted(parts[0], value)
    if kind is Settings:
        return Settings.from_json(value)
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(**{f.name: _converted(f.type, value[f.name]) for f in fields(kind)})
    if kind in (Array, float):
        return np.asarray_chkfinite(value, float)[()]
    if get_origin(kind) is list:
        return [_converted(parts[0], each) for each in value]
    if get_origin(kind) is dict:
        return {name: _converted(parts[1], each) for name, each in dict(value).items()}
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is no {kind}")
    return value
