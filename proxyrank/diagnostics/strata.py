"""The parts of an archive that a result should hold on: its periods and its domains."""

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array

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


def _attribute(archive: Archive, name: str) -> pd.Series:
    missing = np.full(len(archive.experiments), np.nan)
    return pd.Series(archive.data[name].values if name in archive.data.coords else missing)
