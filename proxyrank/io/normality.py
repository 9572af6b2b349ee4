"""Whether a table's intervals and statistics are those of normal estimates, as models assume."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from proxyrank.io import roles

FEWEST_DEGREES = 3  # of freedom, in a t statistic that is believed
SLACK = 0.02  # for corrections for continuity, and the like
# How many times an interval's z may be its p-value's. A t interval with 5 degrees of freedom gives
# 0.84, and a 90% interval read as 95% gives 1.19.
INTERVAL_RATIOS = (0.8, 1.15)
FEWEST_RATIOS = 10
_TAKE_LOGS = (
    "so they are ratios, in which 1 is no effect. Take logs with `--log all` or `--log METRIC`, in "
    "Python `log=`."
)


def on_normal_scale(rows: pd.DataFrame, logged: list[str]) -> pd.DataFrame:
    """Take logs of some metrics' ratios, and refuse other ratios that need it."""
    chosen, rows = rows["metric"].isin(logged), rows.copy()
    for role in rows.columns.intersection(["effect", "lower", "upper"]):
        fault = "a ratio cannot be negative. Leave this metric out of `--log`."
        roles.refuse(rows, chosen & (rows[role] < 0), role, fault)
    if "lower" in rows and "upper" in rows:
        roles.refuse(
            rows,
            _symmetric_in_the_log(rows) & ~chosen,
            "effect",
            f"this metric's intervals are symmetric only in the log, {_TAKE_LOGS}",
        )
        fault = f"this metric's effects lie around 1, with every interval far from 0, {_TAKE_LOGS}"
        roles.refuse(rows, _close_to_one(rows) & ~chosen, "effect", fault)
    for role in rows.columns.intersection(["effect", "lower", "upper"]):
        with np.errstate(divide="ignore"):
            rows.loc[chosen, role] = np.log(rows.loc[chosen, role])
    return rows


def foreign_statistics(rows: pd.DataFrame, se: pd.Series, interval_se: pd.Series) -> pd.Series:
    """Rows whose statistic, which implies `se`, is no z or t: a rank sum, or a χ².

    It shows in the p-value, one- or two-sided, or in the interval. One kind of test serves a whole
    metric, so if a quarter of its rows show this, the rest agree only by chance.
    """
    if "statistic" not in rows:
        return pd.Series(False, rows.index)
    size, p = rows["statistic"].abs(), rows.reindex(columns=["p_value"])["p_value"]
    p = p.where(p.between(0, 1))
    give = rounding_error(size) + SLACK * (1 + size)
    agrees, p_give = p.isna(), rounding_error(p)
    for tail in (p / 2, np.minimum(p, 1 - p)):
        least = -ndtri(np.minimum(tail + p_give, 0.5))
        most = -stdtrit(FEWEST_DEGREES, np.maximum(tail - p_give, 1e-100))
        agrees |= size.between(least - give, most + give)
    # A sequential interval is at most a few times wider than a normal one.
    apart = np.isfinite(interval_se) & ((interval_se > 5 * se) | (se > 5 * interval_se))
    foreign = (~agrees | apart).astype(float).where(se.notna())
    return se.notna() & ((foreign > 0) | (foreign.groupby(rows["metric"]).transform("mean") > 0.25))


def check_interval_level(rows: pd.DataFrame, se: pd.Series, confidence: float) -> None:
    """Refuse intervals, which imply `se`, if the table's own p-values contradict them."""
    if "p_value" not in rows:
        return
    z = (rows["effect"] / se).abs()
    telling = z.between(0.3, 3) & rows["p_value"].between(0.001, 1)
    if telling.sum() < 3:
        return
    p, (low, high) = rows["p_value"][telling], INTERVAL_RATIOS
    ratios = [z[telling] / np.abs(ndtri(tail)) for tail in (p / 2, p)]  # two- and one-sided
    if not any(ratio.between(low, high).mean() >= 0.5 for ratio in ratios):
        roles.refuse(
            rows,
            telling & ~ratios[0].between(low, high).reindex(rows.index, fill_value=True),
            "p_value",
            f"like most here, it contradicts its interval read as a normal one at {confidence:g}. "
            "Give the true level with `--confidence`. Sequential intervals give no standard "
            "error: map 'se' instead. If the p-values are adjusted, rename their column.",
        )


def rounding_error(values: pd.Series) -> pd.Series:
    """Half a unit in each number's last decimal, taking at least two decimals as printed."""
    error = pd.Series(0.0, values.index)
    for decimals in range(10, 1, -1):
        error[values.round(decimals) == values] = 0.5 * 10.0**-decimals
    return error


def _symmetric_in_the_log(rows: pd.DataFrame) -> pd.Series:
    """Rows of metrics whose effects lie at their intervals' geometric, not arithmetic, middles."""
    effect, lower, upper = rows["effect"], rows["lower"], rows["upper"]
    usable = (lower > 0) & np.isfinite(effect + upper)
    middles = np.sqrt((lower * upper).where(usable)), (lower + upper).where(usable) / 2

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(rows["metric"]).transform("sum")

    geometric, arithmetic = (total((effect - middle).abs() / effect) for middle in middles)
    return usable & (total(lower < 0) == 0) & (geometric < arithmetic / 2) & (arithmetic > 1e-9)


def _close_to_one(rows: pd.DataFrame) -> pd.Series:
    """Rows of metrics that are ratios from large tests, whose rounded intervals look symmetric."""
    given = (rows["effect"] + rows["lower"] + rows["upper"]).notna()

    def share(cells: pd.Series) -> pd.Series:
        return cells.astype(float).where(given).groupby(rows["metric"]).transform("mean")

    return (
        given
        & (given.groupby(rows["metric"]).transform("sum") >= FEWEST_RATIOS)
        & (share((rows["lower"] > 0.5) & (rows["upper"] < 2)) == 1)
        & (share(rows["lower"] <= 1) > 0)
        & (share(rows["upper"] >= 1) > 0)
    )
