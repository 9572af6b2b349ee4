"""The result of `horizon` in sentences and a table."""

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.report.wording import percent


def findings(found: xr.Dataset) -> list[str]:
    """The earliest adequate day, or why there is none."""
    facts, table = found.attrs, found.to_dataframe()
    star, linked = repr(facts["north_star"]), table[table["linked"]]
    if linked.empty:
        return [
            f"Cannot tell which day's reading of {star} is good enough: "
            f"{table['reason'].iloc[0]}. For what more tests would do, save a day's archive with "
            "`--day DAY --save-archive early.nc`, and run `proxyrank plan early.nc`."
        ]
    share = f"{facts['adequate_share']:.0%} of the final reading's quality"
    if np.isnan(day := facts["earliest"]):
        day = (linked["quality"] / linked["final_quality"]).idxmax()
        lead = f"No day tried gives {star} {share}. Day {day:g} comes nearest."
    else:
        lead = f"Day {day:g} is the earliest tried on which {star} has {share}."
    row = table.loc[day]
    return [
        lead,
        f"In a median test, that day's reading correlates {row['quality']:z.2f} with the final "
        f"true effect (90% interval {row['lower']:z.2f} to {row['upper']:z.2f}), and the final "
        f"reading {row['final_quality']:.2f}.",
        f"The median test ran {facts['median_length']:g} days.",
        f"The two readings share units, which explains {percent(row['shared'])} of their "
        "covariance. That part is not counted.",
    ]


def by_day(found: xr.Dataset) -> pd.DataFrame:
    table = found.to_dataframe().reset_index()

    def figures(name: str) -> pd.Series:
        return table[name].map(lambda value: "" if np.isnan(value) else f"{value:z.2f}")

    standing = np.where(table["adequate"], "yes", np.where(table["linked"], "no", "unresolved"))
    columns = {
        "day": table["day"].map("{:g}".format),
        "comparisons": table["comparisons"],
        "quality": figures("quality"),
        "90% interval": (figures("lower") + " to " + figures("upper")).replace(" to ", ""),
        "final's quality": figures("final_quality"),
        "error correlation": figures("error_correlation"),
        "shared": table["shared"].map(percent),
        "adequate": standing,
    }
    return pd.DataFrame(columns)
