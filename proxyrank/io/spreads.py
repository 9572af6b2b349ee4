"""Sampling variances from the ways that tables state them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from proxyrank.errors import InputError
from proxyrank.io.roles import NUMBERS, refuse

NEVER_NEGATIVE = {
    "variance": "a variance",
    "unit_variance": "a variance",
    "se": "a standard error",
    "sd": "a standard deviation",
    "count": "a count",
}


def check_ranges(rows: pd.DataFrame) -> None:
    """Refuse a negative spread, a sampling-error correlation beyond ±1, or a crossed interval."""
    measured = rows["effect" if "effect" in rows else "mean"].notna()
    for role in rows.columns.intersection(NUMBERS):
        kind = role.removeprefix("control_")
        if kind in NEVER_NEGATIVE:
            fault = f"{NEVER_NEGATIVE[kind]} cannot be negative. Correct it, or empty the cell."
            refuse(rows, measured & (rows[role] < 0), role, fault)
        elif kind == "correlation":
            fault = "it must lie within ±1. If this column holds covariances, name it 'covariance'."
            refuse(rows, measured & (rows[role].abs().round(6) > 1), role, fault)
    if "lower" in rows and "upper" in rows:
        outside = (rows["effect"] < rows["lower"]) | (rows["effect"] > rows["upper"])
        fault = "it lies outside its interval. Check that 'lower' and 'upper' bound this column."
        refuse(rows, outside, "effect", fault)


def effect_variance(rows: pd.DataFrame, confidence: float) -> pd.Series:
    """Each effect's variance, from the most direct of the columns that its row fills."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence:g}. Give a share, such as 0.95.")
    given = rows.reindex(columns=["variance", "se", "statistic", "lower", "upper"])
    from_statistic = (rows["effect"] / given["statistic"]).replace(0, np.nan)
    from_interval = (given["upper"] - given["lower"]) / (2 * ndtri((1 + confidence) / 2))
    return given["variance"].fillna(given["se"].fillna(from_statistic).fillna(from_interval) ** 2)


def unit_variance(rows: pd.DataFrame, prefix: str = "") -> pd.Series:
    """The variance between the units of each arm. Here `se` is that of the arm's mean."""
    variance, sd, se, count = (
        rows.get(prefix + role, pd.Series(np.nan, rows.index))
        for role in ("unit_variance", "sd", "se", "count")
    )
    return variance.fillna(sd**2).fillna(se**2 * count)
