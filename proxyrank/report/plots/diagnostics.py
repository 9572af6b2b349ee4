"""The diagnostics as pictures. Each takes one check's dataset, or that child of a diagnosis."""

from contextlib import AbstractContextManager

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from proxyrank.ranking import BASELINE, ranks
from proxyrank.report.marks import marking
from proxyrank.report.plots.style import BLUE, GREY, INK, VERMILION, figure, labels, short, styled

Check = xr.Dataset | xr.DataTree

MOST_NAMES = 35
LOWEST_RELIABILITY = -1


@styled
def reliability_ladder(reliability: Check) -> Figure:
    """Every metric by its reliability, with 90% intervals. A long ladder names some rungs only."""
    rungs = _dataset(reliability).to_dataframe().assign(star=lambda t: t.index == t.index[0])
    undefined = int(rungs["estimate"].isna().sum())
    rungs = rungs.dropna(subset="estimate").sort_values("estimate")
    row, star = np.arange(len(rungs)), rungs["star"].to_numpy()
    estimate, lower, upper = rungs[["estimate", "lower", "upper"]].clip(LOWEST_RELIABILITY).T.values

    picture = figure(7, 1.6 + 0.17 * min(len(rungs) + 2, MOST_NAMES))
    axes = picture.subplots()
    crowded = len(rungs) > MOST_NAMES
    axes.hlines(row, lower, upper, color=BLUE, alpha=0.35, linewidth=0.7 if crowded else 1.5)
    axes.plot(estimate[~star], row[~star], "o", ms=2.5 if crowded else 5, label="candidate")
    axes.hlines(row[star], lower[star], upper[star], color=VERMILION)
    axes.plot(estimate[star], row[star], "D", color=VERMILION, ms=7, label="north star")
    if (~star).any():
        median = rungs["estimate"][~star].median()
        axes.axvline(median, color=INK, ls="--", lw=1, label=f"candidates' median, {median:.2f}")
    axes.axvline(0, color=GREY, linewidth=0.8)
    step = max(1, -(-len(rungs) // MOST_NAMES))
    named = (row - star.argmax() if star.any() else row) % step == 0
    with _marking(reliability):
        axes.set_yticks(row[named], labels(rungs.index[named]), fontsize=8)
    for label, is_star in zip(axes.get_yticklabels(), star[named], strict=True):
        label.set_fontweight("bold" if is_star else "normal")
    caveats = {
        f"one metric in {step} is named": step > 1,
        f"{undefined} undefined": undefined,
        f"cut off at {LOWEST_RELIABILITY}": (rungs["lower"] < LOWEST_RELIABILITY).any(),
    }
    note = "; ".join(["90% intervals", *(text for text, holds in caveats.items() if holds)])
    axes.set_xlabel(f"reliability: the true share of the effects' variance\n({note})")
    axes.set(xlim=(None, 1.02), ylim=(-step, len(rungs) - 1 + step))
    picture.legend(loc="outside upper center", ncols=3)
    return picture


@styled
def rank_against_rank(instrument: Check, scale: str = "correlation") -> Figure:
    """Each candidate's rank on sampling error against its rank on cross-half agreement.

    Beside it, the instrument and its interval, over what archives with no true effects give.
    """
    found = _dataset(instrument).sel(scale=scale)
    error, agreement = found["sampling_error"].values, found["agreement"].values
    both = ~np.isnan(error + agreement)
    across, up = (ranks(np.where(both, side, np.nan))[both] for side in (error, agreement))
    names, count = found["candidate"].values[both], max(int(both.sum()), 1)

    picture = figure(7, 4.4)
    axes, beside = picture.subplots(1, 2, width_ratios=(3, 2))
    picture.suptitle(f"Cross-half instrument: {found['alignment'].item()}", fontweight="bold")
    axes.plot([1, count], [1, count], color=GREY, ls="--", lw=1)
    axes.plot(across, up, "o", ms=5 if count < 100 else 3)
    if count <= 12:
        for name, x, y in zip(names, across, up, strict=True):
            side = "right" if x <= (count + 1) / 2 else "left"
            offset = {"xytext": (0, 6), "textcoords": "offset points"}
            with _marking(instrument):
                axes.annotate(short(name, 22), (x, y), ha=side, fontsize=8, **offset)
    if not both.any():
        axes.text(0.5, 0.5, "no candidate has an agreement", ha="center", transform=axes.transAxes)
    ends = (count + 0.5 + 0.02 * count, 0.5 - 0.02 * count)
    axes.set(xlim=ends, ylim=ends)
    axes.set_xlabel(f"rank on sampling-error {scale} (1 is highest)")
    axes.set_ylabel("rank on cross-half agreement")
    for axis in (axes.xaxis, axes.yaxis):
        steps = np.array(MaxNLocator(6, integer=True).tick_values(1, count))
        axis.set_ticks([1, *steps[(steps > 1) & (steps <= count)]])

    null = found["null"].values
    beside.hist(
        null[~np.isnan(null)], 20, range=(-1, 1), color=GREY, alpha=0.4, label="no true effects"
    )
    beside.axvline(float(found["floor"]), color=INK, ls=":", label="their floor")
    height = 1.1 * beside.get_ylim()[1]
    beside.hlines(height, float(found["lower"]), float(found["upper"]), color=BLUE, linewidth=2)
    beside.plot(float(found["spearman"]), height, "o", ms=7, label="this archive, 90% interval")
    beside.axvline(0, color=GREY, linewidth=0.8)
    beside.set(xlim=(-1.05, 1.05), ylim=(0, 1.1 * height), yticks=[], xlabel="rank correlation")
    beside.spines["left"].set_visible(False)
    picture.legend(loc="outside lower right", ncols=3)
    return picture


@styled
def held_out_rewards(comparison: Check, scheme: str = "random") -> Figure:
    """Each estimator's held-out reward beside the contaminated control, and its gap to `ols_r`."""
    found = _dataset(comparison).sel(scheme=scheme)
    clean = {name: column.values for name, column in found.sel(reading="held out").items()}
    order = np.argsort(np.nan_to_num(clean["gap"], nan=-np.inf))
    row = np.argsort(order)
    splits = int(found["splits"])
    names = [
        f"{name} (undefined in {count})" if count else name
        for name, count in zip(found["estimator"].values, clean["undefined"], strict=True)
    ]

    picture = figure(7, 1.8 + 0.26 * len(row))
    rewards, gaps = picture.subplots(1, 2, sharey=True)
    rewards.hlines(row, clean["lower"], clean["upper"], color=BLUE, alpha=0.5)
    rewards.plot(clean["reward"], row, "o", label="held out, with 5th to 95th percentile")
    control = found["reward"].sel(reading="same sample").values
    rewards.plot(control, row, "x", color=VERMILION, label="same sample: contaminated control")
    gaps.hlines(row, clean["gap_lower"], clean["gap_upper"], color=BLUE, alpha=0.5)
    gaps.plot(clean["gap"], row, "o")
    for axes in (rewards, gaps):
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.grid(axis="y")
    rewards.set_yticks(row, names, fontsize=9)
    rewards.set(xlabel="reward (rank correlation)", ylim=(-0.6, len(row) - 0.4))
    gaps.set_xlabel(f"paired gap to {BASELINE}")
    picture.suptitle(
        f"Held-out reward on {comparison.attrs['halves']} halves: "
        f"{splits} {'split' if splits == 1 else 'splits'}, {short(scheme)}",
        fontweight="bold",
    )
    picture.legend(loc="outside lower center", ncols=2)
    return picture


def _marking(check: Check) -> AbstractContextManager[None]:
    whole = check.root if isinstance(check, xr.DataTree) else check
    return marking(whole.attrs.get("lower_is_better", []))


def _dataset(check: Check) -> xr.Dataset:
    return check.to_dataset() if isinstance(check, xr.DataTree) else check
