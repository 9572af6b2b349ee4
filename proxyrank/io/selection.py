"""Part of an archive, chosen by its experiments' attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Cause, Exclusion
from proxyrank.errors import InputError
from proxyrank.io import dates, naming


def select(archive: Archive, where: Mapping[str, Any], since: object, name: str) -> Archive:
    """The experiments that have these attributes, and that date from `since` or later."""
    if not where and since is None:
        return archive
    kept, undated = np.ones(len(archive.experiments), bool), []
    for attribute, value in where.items():
        attribute = naming.match_name(attribute, map(str, archive.data.coords)) or attribute
        labels = pd.Series(archive.attribute(attribute)).astype(str)
        if attribute == "experiment":  # a test's name stands for all its arms
            parents = archive.attribute("parent")
            labels = labels.mask(parents == str(value), str(value))
        known = list(labels.dropna().unique())
        label = naming.match_label(value, known)
        kept &= labels == (label or naming.find_name(str(value), known, attribute, name))
    if since is not None:
        times = pd.Series(archive.attribute("date"))
        undated = np.compress(kept & times.isna(), archive.experiments).tolist()
        kept &= dates.not_before(times, since)
    if not kept.any():
        raise InputError(f"{name} has no experiment that meets `where` and `since`. Widen them.")
    reason = "it has no date, so it may be too early"
    return archive.take(kept).with_exclusions(
        Exclusion(experiment, "", reason, Cause.NO_DATE) for experiment in undated
    )
