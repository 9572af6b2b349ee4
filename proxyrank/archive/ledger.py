"""The exclusion ledger: every experiment or cell left out, and why."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr


class Exclusion(NamedTuple):
    """One line of the ledger. An empty `metric` or `experiment` stands for all of them."""

    experiment: str
    metric: str
    reason: str


def to_variables(exclusions: Iterable[Exclusion]) -> dict[str, tuple[str, np.ndarray]]:
    """The ledger as variables of an archive's dataset."""
    table = np.array(list(exclusions), dtype=str).reshape(-1, len(Exclusion._fields))
    return {f"excluded_{f}": ("exclusion", table[:, i]) for i, f in enumerate(Exclusion._fields)}


def to_frame(data: xr.Dataset) -> pd.DataFrame:
    """The ledger held in an archive's dataset."""
    return pd.DataFrame({f: data[f"excluded_{f}"].values.astype(str) for f in Exclusion._fields})
