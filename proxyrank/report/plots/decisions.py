"""Composites, ship thresholds, backtests and predictions as pictures."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from proxyrank.decisions.backtesting import FIXED_RULE
from proxyrank.decisions.proxy import Proxy
from proxyrank.report.marks import marking
from proxyrank.report.plots.style import BLUE, GREY, INK, VERMILION, figure, labels, short, styled

MOST_NAMED = 8
DIRECTIONALITY = {"bayes": "ρ", "ols_r": "ols_r"}


@styled
def pareto_front(composites: xr.Dataset) -> Figure:
    """From `rank_composites`. A point on the front is larger the more often resamples keep it."""
    table = composites.to_dataframe().sort_values("sensitivity")
    single, front = table[table["parts"] == 1], table[table["front"]]
    named = front.iloc[:: max(1, -(-len(front) // MOST_NAMED))]
    picture = figure(7, 4.4 + 0.19 * len(named))
    axes, key = picture.subplots(2, height_ratios=(3.6, 0.1 + 0.19 * len(named)))
    xy = ("sensitivity", "directionality")
    axes.scatter(*xy, 6, GREY, data=table, alpha=0.35, lw=0, label="composites", rasterized=True)
    axes.scatter(*xy, 28, VERMILION, data=single, marker="x", lw=1.2, label="single metrics")
    if len(front):
        axes.step(*xy, data=front, where="pre", color=BLUE, lw=1, label="_")
        area = 10 + 150 * front["stability"]
        axes.scatter(*xy, area, BLUE, data=front, edgecolors="white", label="front, by stability")
    with marking(composites.attrs.get("lower_is_better", [])):
        _name_points(axes, key, named, single.drop(named.index, errors="ignore"))
    axes.margins(0.08)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(
        xlabel="sensitivity: share of experiments with a significant effect",
        ylabel=f"directionality: {DIRECTIONALITY[composites.attrs['axis']]}",
        title="" if composites["can_rank"] else "This archive cannot rank its candidates",
    )
    picture.legend(loc="outside upper center", ncols=3)
    return picture


@styled
def ship_threshold(
    proxy: Proxy, cost: float | None = None, probability: float | None = None
) -> Figure:
    """The true north-star effect at each reading of the composite that the archive has seen."""
    cost, probability = proxy.rule(cost, probability)
    values = np.linspace(proxy.span[0], proxy.span[1], 300)
    effect, threshold = proxy.given_composite(values), proxy.threshold(cost, probability).value
    picture = figure(7, 4)
    axes = picture.subplots()
    ends = effect.quantile(0.05), effect.quantile(0.95)
    axes.fill_between(values, *ends, color=BLUE, alpha=0.18, lw=0, label="90% interval")
    axes.plot(values, effect.mean, color=BLUE, label="expected")
    axes.axhline(cost, color=GREY, lw=1, label=f"cost, {cost:g}")
    if threshold is not None:
        axes.axvline(threshold, color=VERMILION, ls="--", label=f"threshold, {threshold:.3g}")
    elif proxy.established:
        axes.set_title("No threshold exists")
    else:
        axes.set_title("This proxy is not established")
    gain = "fall in" if proxy.sign < 0 else "effect on"
    with marking(proxy.lower_is_better):
        axes.set(xlabel="reading of the proxy", ylabel=f"true {gain}\n{short(proxy.north_star)}")
    axes.locator_params(axis="x", nbins=6)
    picture.legend(loc="outside lower center", ncols=4)
    return picture


@styled
def returns(backtest: xr.Dataset) -> Figure:
    """Each rule's total return and gain per ship, from `backtest`."""
    picture = figure(7, 3.4)
    panels = picture.subplots(1, 2, sharey=True)
    for axes, name in zip(panels, ("total_return", "gain_per_ship"), strict=True):
        ends = (backtest[name + end].values for end in ("", "_lower", "_upper"))
        _intervals(axes, backtest["rule"].values.tolist(), *ends)
        axes.set_xlabel(name.replace("_", " "))
    panels[0].get_yticklabels()[list(backtest["rule"].values).index(FIXED_RULE)].set_weight("bold")
    with marking(backtest.attrs.get("lower_is_better", [])):
        star = short(backtest.attrs["north_star"])
    picture.supxlabel(f"gain in {star}, net of costs", size="medium")
    return picture


@styled
def predictions(predicted: xr.Dataset, most: int = 40) -> Figure:
    """From `Proxy.predict`: the `most` best predictions, with their 90% intervals."""
    table, star = predicted.to_dataframe().dropna(subset="mean"), predicted.attrs["north_star"]
    lower = star in predicted.attrs["lower_is_better"]
    table = table.sort_values("mean", ascending=lower).head(most)
    picture = figure(7, 1.5 + 0.2 * len(table))
    axes = picture.subplots()
    names = [short(name) for name in table.index]
    _intervals(axes, names, *table[["mean", "lower", "upper"]].to_numpy().T)
    if len(rows := np.flatnonzero(table["outside"] != "")):
        axes.plot(table["mean"].iloc[rows], rows, "o", color=VERMILION, label="outside the archive")
        picture.legend(loc="outside lower center")
    count = predicted.sizes["experiment"]
    remarks = {
        "the proxy decides nothing here": (table["decision"] == "cannot tell").all(),
        f"the best {most} of {count:,} experiments": count > most,
    }
    axes.set_title("; ".join(text for text, holds in remarks.items() if holds).capitalize())
    with marking(predicted.attrs["lower_is_better"]):
        axes.set_xlabel(f"true effect on {short(star)}, with 90% interval")
    return picture


def _name_points(axes: Axes, key: Axes, front: pd.DataFrame, single: pd.DataFrame) -> None:
    """Number the front, whose names are too long to stand by it, and name the best other metric."""
    text: Any = {"textcoords": "offset points", "fontsize": 9, "in_layout": False}
    for place, row in enumerate(front.itertuples(), 1):
        axes.annotate(str(place), (row.sensitivity, row.directionality), (3, 7), **text)
    for row in single.nlargest(1, "directionality").itertuples():
        point = row.sensitivity, row.directionality
        side = "right" if row.sensitivity > np.mean(axes.get_xlim()) else "left"
        axes.annotate(short(row.Index, 24), point, (0, -13), ha=side, **text)
    lines = [f"{place}. {name}" for place, name in enumerate(labels(front.index, 84), 1)]
    key.text(0, 1, "\n".join(lines), va="top", fontsize=9, linespacing=1.4, in_layout=False)
    key.set_axis_off()


def _intervals(axes: Axes, names: list[str], *values: np.ndarray) -> None:
    (centre, lower, upper), rows = values, np.arange(len(names))
    axes.axvline(0, color=INK, lw=0.6)
    axes.hlines(rows, lower, upper, color=BLUE, lw=2.5, alpha=0.45)
    axes.plot(centre, rows, "o", color=BLUE)
    axes.set_yticks(rows, names, fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="y")
