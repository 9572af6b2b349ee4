"""Decisions in sentences and tables. The command line and the HTML page share them."""

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.decisions.proxy import Proxy
from proxyrank.report.wording import percent


def headline(proxy: Proxy) -> list[str]:
    """What was chosen and how good it is, or why nothing was."""
    if not proxy.established:
        return [f"Cannot tell which proxy of {proxy.north_star!r} to use.", proxy.caveat]
    used = proxy.weights[proxy.weights != 0]
    what = f"a composite of {len(used)} metrics"
    if len(used) == 1:
        what = f"{used.index[0]!r} times {used.iloc[0]:.3g}"
    size = "the median size" if proxy.size == 1 else f"{proxy.size:g} times the median size"
    mean, lower, upper = proxy.quality
    return [
        f"The proxy of {proxy.north_star!r} is {what}.",
        f"In a test of {size}, its reading has a correlation of {mean:.2f} with the true "
        f"north-star effect (90% interval {lower:.2f} to {upper:.2f}).",
    ]


def weights(comparison: xr.Dataset) -> pd.DataFrame:
    """From `compare_weights`: a row per metric."""
    return comparison["weight"].T.to_pandas().map(_number).reset_index().rename_axis(columns=None)


def qualities(comparison: xr.Dataset) -> pd.DataFrame:
    table = comparison.drop_dims("metric").to_dataframe().reset_index()
    quality = _with_interval(table["quality"], table["lower"], table["upper"], "z.2f")
    return table[["weighting"]].assign(
        **{"quality (90% interval)": quality}, remark=table["remark"]
    )


def returns(backtest: xr.Dataset) -> pd.DataFrame:
    table = backtest.to_dataframe().reset_index()
    titles = {
        "total_return": "total return (90% interval)",
        "gain_per_ship": "gain per ship",
        "gap": "return less the prediction's",
    }
    columns = {
        title: _with_interval(table[name], table[f"{name}_lower"], table[f"{name}_upper"], "z.2g")
        for name, title in titles.items()
    }
    columns[titles["gap"]][0] = ""
    return table[["rule"]].assign(ships=table["ships"].round().astype(int), **columns)


def backtest_findings(backtest: xr.Dataset) -> list[str]:
    """Which gaps the archive resolves, and the backtest's own notes."""
    gaps = backtest.to_dataframe().iloc[1:]
    beaten, better = gaps["gap_upper"] < 0, gaps["gap_lower"] > 0
    cases = {
        "The prediction earned more than": beaten,
        "It was out-earned by": better,
        "Its gap is unresolved to": ~(beaten | better),
    }
    return [
        f"Each of {backtest.attrs['experiments']} experiments was judged by a proxy chosen without "
        f"it, in {backtest.attrs['splits']} splits.",
        *(f"{text}: {'; '.join(gaps.index[k])}." for text, k in cases.items() if k.any()),
        *backtest.attrs["notes"],
    ]


def front(composites: xr.Dataset) -> pd.DataFrame:
    """From `rank_composites`: the Pareto front, the most sensitive first."""
    table = composites.to_dataframe().query("front").sort_values("sensitivity", ascending=False)
    table = table.assign(rank=table["rank"].astype(int), stability=table["stability"].map(percent))
    return table[["rank", "sensitivity", "directionality", "stability"]].reset_index()


def front_findings(composites: xr.Dataset) -> list[str]:
    if not composites.attrs["can_rank"]:
        return [f"The composites cannot be ranked. {composites.attrs['reason']}"]
    best = composites.isel(candidate=composites["score"].argmax("candidate"))
    return [
        f"Of {composites.sizes['candidate']:,} metrics and equal-weight composites, "
        f"{best['candidate'].item()!r} has the highest estimated true-effect correlation with "
        f"the north star, {best['score']:.2f}.",
        f"The Pareto front of sensitivity against {composites.attrs['axis']} holds "
        f"{composites['front'].sum():d}, and the steadiest is there in "
        f"{percent(composites['stability'].where(composites['front']).max().item())} of resamples.",
    ]


def predictions(predicted: xr.Dataset) -> pd.DataFrame:
    table = predicted.to_dataframe().reset_index()
    columns = {
        "effect (90% interval)": _with_interval(table["mean"], table["lower"], table["upper"]),
        "P(effect > 0)": table["p_positive"].map(percent),
        "decision": table["decision"],
    }
    if table["outside"].any():
        columns["outside the archive"] = table["outside"]
    return table[["experiment"]].assign(**columns)


def _number(value: float, form: str = "z.3g") -> str:
    if np.isnan(value):
        return "undefined"
    return f"{value:z,.0f}" if abs(value) >= 10 ** int(form[-2]) else format(value, form)


def _with_interval(
    values: pd.Series, lower: pd.Series, upper: pd.Series, form: str = "z.3g"
) -> list[str]:
    return [
        "undefined"
        if np.isnan(row[0])
        else "{} ({} to {})".format(*(_number(v, form) for v in row))
        for row in zip(values, lower, upper, strict=True)
    ]
