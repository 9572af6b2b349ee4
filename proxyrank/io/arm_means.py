"""Effects from tables that give each arm's mean, spread and count."""

import numpy as np
import pandas as pd

from proxyrank.archive import Cause, Exclusion, Fault
from proxyrank.errors import InputError, listing
from proxyrank.io import entries, naming, normality, roles, spreads
from proxyrank.io.contrast import Arm, compare


def beside_control(
    rows: pd.DataFrame, control: object, where: str
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Give each treatment's row the numbers of its control, as `control_mean` and so on."""
    arms = list(rows["arm"].unique())
    if control is None and naming.match_name("control", arms) is None:
        raise InputError(
            f"{where} does not show which arm is the control. Name one of {listing(arms)} with "
            "`--control`, in Python `control=`."
        )
    label = entries.find_control("control" if control is None else control, arms, where)
    is_control, key = rows["arm"] == label, ["experiment", "metric"]
    if is_control.all():
        raise InputError(f"{where} has only the control arm {label!r}. Add the treatment's rows.")
    controls = (
        rows[is_control].set_index(key).filter([*roles.ARM_ROLES, "fault"]).add_prefix("control_")
    )
    treatments = rows[~is_control]
    alone = controls.index.difference(pd.MultiIndex.from_frame(treatments[key]))
    ledger = [
        Exclusion(k, m, "only the control arm has a row", Cause.MISSING_ARM) for k, m in alone
    ]
    joined = treatments.join(controls, on=key)
    joined["fault"] = joined["fault"].where(joined["fault"].notna(), joined.pop("control_fault"))
    return joined, ledger


def with_effects(rows: pd.DataFrame, north_star: str, relative: bool) -> pd.DataFrame:
    """Add each row's effect, variance and covariance, or the `fault` that leaves it without."""
    key = ["experiment", "arm"]
    stars = rows[key].join(rows[rows["metric"] == north_star].set_index(key), on=key)
    unknown = pd.Series(np.nan, rows.index)
    correlation = rows.get("correlation", unknown)
    control_correlation = rows.get("control_correlation", correlation)
    contrast = compare(
        _arm(rows, stars, "", correlation),
        _arm(rows, stars, "control_", control_correlation),
        relative=relative,
    )
    incomplete = rows[["count", "control_count"]].isna().any(axis=1)
    incomplete |= (spreads.unit_variance(rows) + spreads.unit_variance(rows, "control_")).isna()
    lacking = Fault("an arm lacks its row, count or spread", Cause.NOT_MEASURED)
    rows = spreads.with_fault(rows, incomplete, lacking)
    for fault, cells in contrast.faults.items():
        rows = spreads.with_fault(rows, cells[:, 0], fault)
    if "lift" in rows:
        _refuse_other_lifts(rows)
    return rows.assign(
        effect=np.where(incomplete, np.nan, contrast.effect[:, 0]),
        variance=contrast.covariance[:, 0, 0],
        covariance=contrast.covariance[:, 0, 1] + 0 * (correlation + control_correlation),
        correlation=unknown,
        control_share=contrast.control_share[:, 0],
    )


def _refuse_other_lifts(rows: pd.DataFrame) -> None:
    """Refuse means that do not give the lifts beside them, as a share, percentage or difference.

    GrowthBook exports the unadjusted mean beside the CUPED-adjusted spread and lift. That mean is
    far noisier than that spread says.
    """
    difference, baseline = rows["mean"] - rows["control_mean"], rows["control_mean"].abs()
    se = np.sqrt(sum(spreads.unit_variance(rows, p) / rows[p + "count"] for p in ("", "control_")))
    stated, rounding = rows["lift"], normality.rounding_error(rows["lift"])
    means_rounding = normality.rounding_error(rows["mean"]) * 2
    differs = (stated + difference + se).notna()
    compared = differs.groupby(rows["metric"]).transform("sum")
    for unit in (baseline, baseline / 100, 1):
        differs &= (stated * unit - difference).abs() > se / 10 + rounding * unit + means_rounding
    roles.refuse(
        rows,
        differs & (differs.groupby(rows["metric"]).transform("sum") > compared / 4),
        "lift",
        "the arms' means give another, so the platform adjusted it (CUPED, or a prior) and the "
        "spread is not that of these means. Read its lifts and their fixed-horizon intervals "
        "instead, as in `--column effect=percentChange`.",
    )


def _arm(rows: pd.DataFrame, stars: pd.DataFrame, prefix: str, correlation: pd.Series) -> Arm:
    """One arm of every row, as two metrics: the row's own, and the north star."""
    count, mean = (
        np.column_stack([rows[prefix + role], stars[prefix + role]]) for role in ("count", "mean")
    )
    variance = np.column_stack([spreads.unit_variance(part, prefix) for part in (rows, stars)])
    count = np.nan_to_num(count)
    root = np.sqrt(np.nan_to_num(variance) * np.maximum(count - 1, 0))
    between = correlation.fillna(0).to_numpy()[:, None, None]
    scatter = np.where(np.eye(2), 1, between) * root[:, :, None] * root[:, None, :]
    return Arm(count, count, mean, scatter)
