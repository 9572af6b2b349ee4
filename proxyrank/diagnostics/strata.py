"""The parts of an archive that a result should hold on: periods, domains, groups of metrics."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array
from proxyrank.archive.composites import find_base_metrics
from proxyrank.diagnostics.needs import MIN_CANDIDATES
from proxyrank.errors import InputError, listing

Groups = Mapping[str, Sequence[str]]

MOST_DOMAINS = 6


def periods(archive: Archive) -> dict[str, Array]:
    """Masks of the `earlier` and `later` half of the dated experiments; empty without dates."""
    dates = _attribute(archive, "date").groupby(archive.parents).transform("min")
    if dates.nunique() < 2:
        return {}
    # Experiments of one date stay together, at the cut that comes nearest to halving them.
    before = dates.rank(method="min") - 1
    cut = before[(before[before > 0] - dates.count() / 2).abs().idxmin()]
    return {"earlier": (before < cut).to_numpy(), "later": (before >= cut).to_numpy()}


def domains(archive: Archive) -> dict[str, Array]:
    """A mask for each of the largest domains; empty unless there are two."""
    labels = _attribute(archive, "domain").replace("", np.nan)
    labels = labels.groupby(archive.parents).transform("first")
    names = labels.value_counts().index[:MOST_DOMAINS]
    return {str(name): labels.isin([name]).to_numpy() for name in names} if len(names) > 1 else {}


def base_metrics(archive: Archive) -> Array:
    """A mask of the candidates that are not composites, whether stored as weights or as columns."""
    stored = archive.estimates
    base, _ = find_base_metrics(stored.effect[:, 1:], stored.variance[:, 1:])
    return np.isin(np.arange(len(archive.candidates)), base)


def groups(archive: Archive, named: Groups | None) -> dict[str, Array]:
    """Each group as a mask of the archive's candidates."""
    candidates = archive.candidates
    for name, members in (named or {}).items():
        if unknown := sorted(set(members) - set(candidates)):
            raise InputError(
                f"group {name!r} holds {listing(unknown)}, which the archive lacks. "
                f"Choose from {listing(candidates)}."
            )
        if len(set(members)) < MIN_CANDIDATES:
            raise InputError(f"group {name!r} is too small. Give it {MIN_CANDIDATES} candidates.")
    return {name: np.isin(candidates, list(kept)) for name, kept in (named or {}).items()}


def _attribute(archive: Archive, name: str) -> pd.Series:
    missing = np.full(len(archive.experiments), np.nan)
    return pd.Series(archive.data[name].values if name in archive.data.coords else missing)
