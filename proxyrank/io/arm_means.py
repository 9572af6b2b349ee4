"""Effects from tables that give each arm's mean, spread and count."""

import numpy as np
import pandas as pd

from proxyrank.archive import Exclusion
from proxyrank.errors import InputError, listing
from proxyrank.io import entries, naming, roles, spreads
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
    controls = rows[is_control].set_index(key).filter(roles.ARM_ROLES).add_prefix("control_")
    treatments = rows[~is_control]
    alone = controls.index.difference(pd.MultiIndex.from_frame(treatments[key]))
    ledger = [Exclusion(k, m, "only the control arm has a row") for k, m in alone]
    return treatments.join(controls, on=key), ledger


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
    faults = {"an arm lacks its row, count or spread": incomplete.to_numpy()}
    faults |= {reason: cells[:, 0] for reason, cells in contrast.faults.items()}
    return rows.assign(
        effect=np.where(incomplete, np.nan, contrast.effect[:, 0]),
        variance=contrast.covariance[:, 0, 0],
        covariance=contrast.covariance[:, 0, 1] + 0 * (correlation + control_correlation),
        correlation=unknown,
        fault=np.select(list(faults.values()), list(faults), ""),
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
