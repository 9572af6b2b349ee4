"""One look for every plot, applied without changing the caller's matplotlib settings."""

from collections.abc import Iterable
from io import BytesIO
from os.path import commonprefix
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from proxyrank.report.marks import mark

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8A8F98", "#1F2328"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

_SETTINGS: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 10,
    "grid.color": "#E6E8EB",
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",  # text stays text, in any script that the viewer has a font for
    "svg.hashsalt": "proxyrank",
}

# A decorator for a function that draws.
styled = mpl.rc_context(_SETTINGS)


class _Plot(Figure):
    def _repr_png_(self) -> bytes:
        """Shown in a notebook even if pyplot was never loaded."""
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure(width: float = 7, height: float = 4) -> Figure:
    """A figure, in inches, that pyplot does not know of: it needs no display and no closing."""
    return _Plot((width, height), layout="constrained")


def short(name: object, most: int = 32) -> str:
    """A user's name as a label: cut in the middle if long, and never read as mathematics."""
    return _cut(str(name), most) + mark(name)


def _cut(name: str, most: int) -> str:
    text = "".join(c if c.isprintable() else " " for c in name)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")


def labels(names: Iterable[object], most: int = 32) -> list[str]:
    """`short` for names shown together. Those that it makes alike first lose what they share."""
    given = [str(name) for name in names]
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(given):
        alike.setdefault(_cut(name, most), []).append(name)
    texts = {name: name for name in given}
    for group in (group for group in alike.values() if len(group) > 1):
        head = _shared(group)
        tail = _shared([name[head:][::-1] for name in group])
        texts |= {n: "…" * (head > 0) + n[head : len(n) - tail] + "…" * (tail > 0) for n in group}
    return [_cut(texts[name], most) + mark(name) for name in given]


def _shared(texts: list[str]) -> int:
    """How many characters all begin with, less a few that stay as context."""
    return max(len(commonprefix(texts)) - 6, 0)  # noqa: RUF071
