"""The experiments themselves, for one candidate."""

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from proxyrank import models
from proxyrank.archive import Array
from proxyrank.report.marks import MARK, mark, marking
from proxyrank.report.plots.style import BLUE, GREY, INK, VERMILION, figure, short, styled

MOST_ELLIPSES = 30


@styled
def shrinkage(posterior: xr.DataTree, candidate: str) -> Figure:
    """Measured effects with their error ellipses, and where a posterior moves them."""
    found = models.shrunken_effects(posterior, candidate)
    effect, shrunken, error = (found[name].values for name in ("effect", "shrunken", "error"))
    # Experiments at even steps from the most precise to the least.
    by_precision = np.argsort(error[:, 0, 0] * error[:, 1, 1])
    ringed = by_precision[:: -(-len(effect) // MOST_ELLIPSES)]
    which = "" if len(ringed) == len(effect) else f" ({len(ringed)} of {len(effect)} shown)"

    picture = figure(7, 4.4)
    before, after = picture.subplots(1, 2, sharex=True, sharey=True)
    known = np.isfinite(error[ringed, 0, 1])
    rings = [
        *_ellipses(effect[ringed][known], error[ringed][known]),
        *_crosses(effect[ringed][~known], error[ringed][~known]),
    ]
    label = f"one standard error{which}"
    before.add_collection(LineCollection(rings, color=GREY, linewidth=0.6, label=label))
    before.plot(*effect.T, "o", color=INK, ms=2.5, label="measured effect")
    moves = list(np.stack([effect, shrunken], 1))
    after.add_collection(LineCollection(moves, color=GREY, linewidth=0.5, alpha=0.5))
    after.plot(*shrunken.T, "D", color=BLUE, ms=2.5, label="estimated true effect")
    (spread,) = _ellipses(found["mean"].values[None], 4 * found["covariance"].values[None])
    after.plot(*spread.T, color=VERMILION, label="true effects, two standard deviations")
    with marking(models.settings_of(posterior).get("lower_is_better", [])):
        # An archive stores a metric where lower is better with its sign changed.
        across, up = (
            f"{'fall in' if mark(name) else 'effect on'} {short(name, 28)}"
            for name in found["metric"].values.tolist()
        )
    for axes, title in ((before, "As measured"), (after, "After shrinkage")):
        axes.set(title=title, xlabel=across.replace(MARK, f"\n{MARK}"))
        axes.ticklabel_format(scilimits=(-2, 4), useMathText=True)
        axes.xaxis.labelpad = 12  # clear of the power of ten
    before.set_ylabel(up.replace(MARK, f"\n{MARK}"))
    picture.legend(loc="outside lower center", ncols=2)
    return picture


def _ellipses(centres: Array, covariances: Array) -> Array:
    """Outlines (ellipse, point, 2) at a Mahalanobis distance of one."""
    sd = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    lag = np.arccos(np.clip(covariances[:, 0, 1] / sd.prod(-1), -1, 1))
    angle = np.linspace(0, 2 * np.pi, 60)[:, None] + lag[:, None, None] * [0, 1]
    return centres[:, None] + sd[:, None] * np.cos(angle)


def _crosses(centres: Array, covariances: Array) -> Array:
    """Bars (bar, end, 2) of one standard error each way."""
    sd = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    ends = np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]])
    return (centres[:, None, None] + sd[:, None, None] * ends).reshape(-1, 2, 2)
