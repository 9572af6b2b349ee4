"""The result of `Proxy.power` in sentences and a table."""

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.report.wording import percent


def findings(found: xr.Dataset) -> list[str]:
    """What a test needs or can detect, and where more units stop helping."""
    facts, table = found.attrs, found.to_dataframe()
    own, power = table.loc["proxy"], f"{facts['target_power']:.0%} power"
    if "size" in table:
        gain = f"a gain of {facts['effect']:g} in {facts['north_star']!r}"
        needs = [_amount(row["size"], row["units"], row["days"]) for _, row in table.iterrows()]
        first = f"To detect {gain} with {power}, the proxy needs {needs[0]}."
        if np.isinf(own["size"]):
            first = f"No test that is read by this proxy detects {gain} with {power}."
        sentences = [first, *(f"The north star itself needs {need}." for need in needs[1:])]
    else:
        given = _amount(facts["given_size"], facts["given_units"], facts["given_days"])
        gains = [_gain(value) for value in table["smallest_effect"]]
        sentences = [
            f"With {given} and {power}, the smallest gain in {facts['north_star']!r} that the "
            f"proxy detects is {gains[0]}.",
            *(f"For the north star itself it is {gain}." for gain in gains[1:]),
        ]
    if np.isfinite(facts["ceiling"]):
        enough = _amount(facts["enough_size"], facts["enough_units"], np.nan)
        sentences.append(
            f"The proxy is imperfect, so its power for that gain stops at "
            f"{percent(facts['ceiling'])}, and hardly rises beyond {enough}."
        )
    if 0 < facts["floor"] < np.inf:
        sentences.append(f"No size gives it {power} for a gain below {facts['floor']:.3g}.")
    return [
        *sentences,
        f"It would also flag {percent(own['false_alarm'])} of the changes that do nothing for the "
        "north star. Its figures are averages over what the archive leaves uncertain.",
    ]


def side_by_side(found: xr.Dataset) -> pd.DataFrame:
    facts, table = found.attrs, found.to_dataframe()
    given = _amount(facts["given_size"], facts["given_units"], np.nan)
    columns = {}
    if "size" in table:
        columns["needs"] = [_amount(r["size"], r["units"], r["days"]) for _, r in table.iterrows()]
        columns[f"power with {given}"] = table["power"].map(percent).tolist()
    columns[f"smallest gain with {given}"] = [_gain(value) for value in table["smallest_effect"]]
    columns["false alarms"] = table["false_alarm"].map("{:.1%}".format).tolist()
    return pd.DataFrame({"read by": table.index, **columns})


def _amount(size: float, units: float, days: float) -> str:
    if np.isinf(size):
        return "no size is enough"
    if np.isnan(units):
        return ("" if size == 1 else f"{size:.3g} times ") + "the median test's units"
    whole_days = np.ceil(days)
    time = "" if np.isnan(days) else f" ({whole_days:,.0f} day{'' if whole_days == 1 else 's'})"
    return f"{np.ceil(round(units, 6)):,.0f} units{time}"


def _gain(value: float) -> str:
    return "none" if np.isinf(value) else f"{value:.3g}"
