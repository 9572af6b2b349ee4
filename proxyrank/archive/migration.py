"""Archives that an earlier format stored, brought up to date."""

import json

import numpy as np
import xarray as xr

from proxyrank.archive.ledger import Cause

# Format 1 stored each exclusion's reason only in words.
_CAUSES = {
    "sample-ratio mismatch": Cause.SAMPLE_RATIO,
    "there is no control": Cause.MISSING_ARM,
    "there is no treatment": Cause.MISSING_ARM,
    "only the control arm": Cause.MISSING_ARM,
    "rows that name no": Cause.UNASSIGNED_ROWS,
    "an arm has fewer than": Cause.TOO_FEW_UNITS,
    "no row in snapshot": Cause.NO_SNAPSHOT,
    "the effect is missing": Cause.NOT_MEASURED,
    "an arm lacks its row": Cause.NOT_MEASURED,
    "the sampling variance is missing": Cause.NO_VARIANCE,
    "the sampling variance is zero": Cause.CONSTANT,
    "the effect is infinite": Cause.INFINITE,
    "a unit's value is infinite": Cause.INFINITE,
    "an arm has no mean": Cause.UNDEFINED,
    "the control mean is within": Cause.UNDEFINED,
    "its units' values move exactly": Cause.TIED,
    "the effect exceeds": Cause.LARGE_EFFECT,
    "the covariance with the north star": Cause.UNKNOWN_COVARIANCE,
    "the column is": Cause.NOT_A_METRIC,
}


def upgraded(data: xr.Dataset) -> xr.Dataset:
    """A stored archive in the current format."""
    if data.attrs["format_version"] > 1:
        return data
    causes = [
        next((cause for start, cause in _CAUSES.items() if reason.startswith(start)), Cause.OTHER)
        for reason in data["excluded_reason"].values.tolist()
    ]
    settings = json.loads(data.attrs["settings"])
    if "caps" in settings:  # made by `summarize`, which did not yet have these options
        settings |= {"log": [], "blank_as_zero": [], "strata": []}
    if settings.get("covariance_source", "").startswith(("borrowed", "an assumed")):
        settings["covariance_assumed"] = True
    names = np.array([cause.name for cause in causes], dtype=str)
    return data.assign(excluded_cause=("exclusion", names)).assign_attrs(
        settings=json.dumps(settings)
    )
