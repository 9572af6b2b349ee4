"""Decisions in sentences and tables. The command line and the HTML page share them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.decisions import backtesting, proxy_summary
from proxyrank.decisions.monitoring import BROKEN, HOLDS, TOO_FEW
from proxyrank.decisions.proxy import Proxy
from proxyrank.errors import listing
from proxyrank.report.wording import percent

ENDS = ("", "_lower", "_upper")


def metrics(proxy: Proxy) -> pd.DataFrame:
    """A row per metric, in the order in which they add most."""
    table = proxy_summary.metrics_table(proxy)
    forms = {"share": "{:z.0%}", "quality": "{:z.2f}", "adds": "{:+z.2f}"}
    columns = {
        name: table[name].map(form.format, na_action="ignore").fillna("")
        for name, form in forms.items()
    }
    shown = table[["metric"]].assign(weight=table["weight"].map(number), **columns)
    return shown.rename(columns={"quality": "quality so far"})


def standing(backtests: Sequence[xr.Dataset]) -> list[str]:
    """How the rule that is printed for copying did in each backtest, and what follows."""
    sentences = []
    for backtest in backtests:
        found, row = backtesting.standing(backtest), backtest.sel(rule=backtesting.FIXED_RULE)
        total, lower, upper = (number(row[f"total_return{end}"].item(), "z.2g") for end in ENDS)
        where = "Forward in time" if backtest.attrs["order"] == "forward" else "In the backtest"
        sentences.append(
            f"{where}, this rule returned {total} (90% interval {lower} to {upper}) and came "
            f"number {found.place} of the {found.rules} rules that need no north star."
        )
        if found.beaten_by:
            sentences.append(f"It was out-earned beyond chance by: {'; '.join(found.beaten_by)}.")
    if advice := after_a_bad_backtest(backtests):
        return ["This rule did badly.", *sentences, advice]
    return sentences or ["This rule has not been backtested."]


def after_a_bad_backtest(backtests: Sequence[xr.Dataset]) -> str:
    """What to do if the rule did badly in any of them; empty if it did not."""
    bad = [b["total_return"].to_series() for b in backtests if backtesting.standing(b).does_badly]
    if not bad:
        return ""
    if all(total["prediction"] > max(total[backtesting.FIXED_RULE], 0) for total in bad):
        return "Prefer `predict`, which allows for each test's own noise, and earned more."
    return "The archive does not show that it pays to follow it."


def weights(comparison: xr.Dataset) -> pd.DataFrame:
    """From `compare_weights`: a row per metric."""
    return comparison["weight"].T.to_pandas().map(number).reset_index().rename_axis(columns=None)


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
    how = "on earlier ones" if backtest.attrs["order"] == "forward" else "without it"
    return [
        f"Each of {backtest.attrs['experiments']} experiments was judged by a proxy chosen {how}, "
        f"in {backtest.attrs['splits']} splits.",
        *(f"{text}: {'; '.join(gaps.index[k])}." for text, k in cases.items() if k.any()),
        *backtest.attrs["notes"],
    ]


def front(composites: xr.Dataset) -> pd.DataFrame:
    """From `rank_composites`: the Pareto front, the most sensitive first."""
    table = composites.to_dataframe().query("front").sort_values("sensitivity", ascending=False)
    shares = {name: table[name].map(percent) for name in ("sensitivity", "stability")}
    table = table.assign(rank=table["rank"].astype(int), **shares)
    return table[["rank", "sensitivity", "directionality", "stability"]].reset_index()


def front_findings(composites: xr.Dataset) -> list[str]:
    if not composites["can_rank"]:
        return [f"The composites cannot be ranked. {composites.attrs['reason']}"]
    best = composites.isel(candidate=composites["score"].argmax("candidate"))
    return [
        f"Of {composites.sizes['candidate']:,} metrics and equal-weight composites, "
        f"{best['candidate'].item()!r} has the highest estimated true-effect correlation with "
        f"the north star, {best['score']:.2f}.",
        f"The Pareto front of sensitivity against directionality holds "
        f"{composites['front'].sum():d}, and the steadiest is there in "
        f"{percent(composites['stability'].where(composites['front']).max().item())} of resamples.",
    ]


def predictions(predicted: xr.Dataset) -> pd.DataFrame:
    table = predicted.to_dataframe().reset_index()
    lower = predicted.attrs["north_star"] in predicted.attrs["lower_is_better"]
    better = 1 - table["p_positive"] if lower else table["p_positive"]
    composite = zip(table["composite"], table["composite_se"], strict=True)
    columns = {
        "composite (se)": [
            "" if np.isnan(c) else f"{number(c)} ({number(se)})" for c, se in composite
        ],
        "effect (90% interval)": _with_interval(table["mean"], table["lower"], table["upper"]),
        f"P(effect {'<' if lower else '>'} 0)": better.map(percent),
        "decision": table["decision"],
    }
    for name, title in {"reason": "reason", "outside": "outside the archive"}.items():
        if table[name].any():
            columns[title] = table[name]
    return table[["experiment"]].assign(**columns)


def check_findings(checked: xr.Dataset, brief: bool = False) -> list[str]:
    """From `Proxy.check`: the status, and its grounds. If `brief`, without the coverage."""
    facts = checked.attrs
    tests = f"{facts['matured']} matured test{'s' * (facts['matured'] != 1)}"
    sentences = [
        {
            HOLDS: f"The proxy holds: {tests} agree with it.",
            BROKEN: f"The proxy is broken: {tests} contradict it.",
            TOO_FEW: f"Too few to tell: {tests} cannot show whether the proxy holds.",
        }[facts["status"]]
    ]
    if facts["launches"]:
        ends = [number(facts[f"delivered{end}"]) for end in ENDS]
        sentences.append(
            f"Its {facts['launches']} launches promised a gain of {number(facts['promised'])} "
            "and delivered {} (90% interval {} to {}).".format(*ends)
        )
    if facts["matured"] and not brief:
        sentences.append(f"Its 90% intervals held {facts['coverage']:.0%} of the measured effects.")
    if facts["status"] == BROKEN:
        blame = "No one metric is to blame: the north star's effects have shifted."
        if facts["suspect"]:
            blame = f"The metric most to blame is {facts['suspect']!r}."
        sentences.append(f"It fails {facts['area']}." if facts["area"] else blame)
    if len(drifted := checked["metric"].values[checked["drifted"].values]):
        sentences.append(
            f"The metrics no longer move as they did: {listing(drifted, 3)} changed. Look in "
            f"{checked['drift_evidence'].idxmax().item()!r} for a new definition, or for changes "
            "that aim at it."
        )
    return sentences


def check_metrics(checked: xr.Dataset) -> pd.DataFrame:
    table = checked.drop_dims("experiment").to_dataframe().reset_index()
    columns = {"moves as it did": np.where(table["drifted"], "no", "no change found")}
    if table["blame"].notna().any():
        columns["share of the blame"] = table["blame"].map(percent)
    return table[["metric"]].assign(**columns)


def check_periods(checked: xr.Dataset, most: int = 6) -> pd.DataFrame:
    """The matured comparisons in consecutive runs, with returns as gains."""
    table = checked.drop_dims("metric").to_dataframe().dropna(subset="delivered").reset_index()
    sign = -1 if checked.attrs["north_star"] in checked.attrs["lower_is_better"] else 1
    names = table["date"].astype(str) if "date" in table else table["experiment"]
    rows = []
    for run in np.array_split(table.index.to_numpy(), max(1, min(most, len(table) // 10))):
        part = table.loc[run]
        launched = sign * part.loc[part["ships"], ["promised", "delivered"]].sum()
        rows.append(
            {
                "from": names[run[0]],
                "comparisons": len(part),
                "launches": int(part["ships"].sum()),
                "promised gain": number(launched["promised"]),
                "delivered": number(launched["delivered"]),
                "mean residual": f"{part['residual'].mean():+z.2f}",
                "in the 90% interval": f"{part['covered'].mean():.0%}",
            }
        )
    return pd.DataFrame(rows)


def number(value: float, form: str = "z.3g") -> str:
    if np.isnan(value):
        return "undefined"
    return f"{value:z,.0f}" if abs(value) >= 10 ** int(form[-2]) else format(value, form)


def _with_interval(
    values: pd.Series, lower: pd.Series, upper: pd.Series, form: str = "z.3g"
) -> list[str]:
    return [
        "undefined" if np.isnan(row[0]) else "{} ({} to {})".format(*(number(v, form) for v in row))
        for row in zip(values, lower, upper, strict=True)
    ]
