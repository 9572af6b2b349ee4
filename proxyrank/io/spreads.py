"""Sampling variances from the ways that tables state them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from proxyrank.archive import Array, Cause, Fault, placeholders
from proxyrank.errors import InputError
from proxyrank.io import normality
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


def without_placeholders(rows: pd.DataFrame) -> pd.DataFrame:
    """Empty the rows in which a number such as 9999 stands for no value, and give their `fault`."""
    metric, rows = pd.factorize(rows["metric"])[0], rows.assign(fault=None)
    numbers = list(rows.columns.intersection(NUMBERS))
    for role in numbers:
        kind, values = role.removeprefix("control_"), rows[role].to_numpy()
        if kind in ("effect", "mean", "variance", "unit_variance", "se", "sd", "lower", "upper"):
            coded = placeholders.among(values, metric, spreads=kind in NEVER_NEGATIVE)
            if kind in ("lower", "upper"):  # a one-sided interval has an infinite end
                coded &= np.isfinite(values)
            for value in np.unique(values[coded]):
                cause = Cause.PLACEHOLDER if np.isfinite(value) else Cause.INFINITE
                fault = Fault(f"its {role} is {value:.10g}, which looks like a placeholder", cause)
                rows = with_fault(rows, coded & (values == value), fault)
    rows.loc[rows["fault"].notna(), numbers] = np.nan
    return rows


def with_fault(rows: pd.DataFrame, faulty: Array | pd.Series, fault: Fault) -> pd.DataFrame:
    """Say why some rows cannot be used, unless they have a reason already."""
    faults = rows["fault"].to_numpy(object, copy=True)
    for row in np.flatnonzero(np.asarray(faulty) & pd.isna(faults)):
        faults[row] = fault
    return rows.assign(fault=faults)


def with_variance(rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """Add each effect's variance, from the most direct of the columns that its row fills."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence:g}. Give a share, such as 0.95.")
    given = rows.reindex(columns=["variance", "se", "statistic", "lower", "upper", "p_value"])
    variance = given["variance"].fillna(given["se"] ** 2)
    from_interval = (given["upper"] - given["lower"]) / (2 * ndtri((1 + confidence) / 2))
    from_statistic = (rows["effect"] / given["statistic"]).abs().replace(0, np.nan)
    from_statistic = from_statistic.where(variance.isna())
    foreign = normality.foreign_statistics(rows, from_statistic, from_interval)
    variance = variance.fillna(from_statistic.mask(foreign) ** 2)
    normality.check_interval_level(rows, from_interval.where(variance.isna()), confidence)
    variance = variance.fillna(from_interval**2)
    lost = foreign & variance.isna()
    reason = "its statistic contradicts its p-value, so is no z or t, and it has no interval"
    rows = with_fault(rows, lost, Fault(reason, Cause.NOT_NORMAL))
    return rows.assign(effect=rows["effect"].mask(lost), variance=variance)


def unit_variance(rows: pd.DataFrame, prefix: str = "") -> pd.Series:
    """The variance between the units of each arm. Here `se` is that of the arm's mean."""
    variance, sd, se, count = (
        rows.get(prefix + role, pd.Series(np.nan, rows.index))
        for role in ("unit_variance", "sd", "se", "count")
    )
    return variance.fillna(sd**2).fillna(se**2 * count)
