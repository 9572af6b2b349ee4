"""A proxy in sentences and tables, for the terminal, the report and notebooks."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from markupsafe import escape

from proxyrank.decisions.selection import ABOUT_AS_GOOD
from proxyrank.errors import listing

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy


def headline(proxy: "Proxy") -> list[str]:
    """What was chosen and how good it is, or why nothing was."""
    if not proxy.established:
        plan = [] if proxy.failures else ["`proxyrank plan ARCHIVE` says what more data would do."]
        return [f"Cannot tell which proxy of {proxy.north_star!r} to use.", proxy.caveat, *plan]
    used = proxy.weights[proxy.weights != 0]
    what = f"a composite of {len(used)} metrics"
    if len(used) == 1:
        what = f"{used.index[0]!r} times {used.iloc[0]:.3g}"
    mean, lower, upper = proxy.quality
    gain = "fall in the north star" if proxy.sign < 0 else "north-star effect"
    return [
        f"The proxy of {proxy.north_star!r} is {what}.",
        f"In a test of {_size(proxy)}, its reading has a correlation of {mean:.2f} with the true "
        f"{gain} (90% interval {lower:.2f} to {upper:.2f}).",
    ]


def rule_lines(proxy: "Proxy") -> list[str]:
    """The fixed rule, for copying. It is the one that the backtest judges."""
    threshold, lower = proxy.threshold(), proxy.lower_is_better
    lines = [
        f"{'composite =' if i == 0 else '':11} {weight:+.4g} × effect on {name}"
        + (" (lower is better)" if name in lower else "")
        for i, (name, weight) in enumerate(proxy.formula.items())
    ]
    if threshold.value is None:
        return [*lines, threshold.reason]
    lines.append(f"ship if composite > {threshold.value:.4g}")
    for name, margin in proxy.guardrails.items():
        bound = f"+ 1.645 × its standard error <= {margin:g}"
        if name not in lower:
            bound = f"- 1.645 × its standard error >= {0.0 - margin:g}"
        lines.append(f"  and effect on {name} {bound}")
    return [*lines, *(f"  but never {failure}" for failure in proxy.failures)]


def rule_terms(proxy: "Proxy") -> list[str]:
    """What the fixed rule's inputs are, and what its threshold assumes."""
    scale = {True: "relative lift", False: "difference from the control"}.get(
        proxy.settings.relative,  # type: ignore[arg-type]
        "effect in the archive's units",
    )
    return [
        f"Each input is the {scale}, as measured, with no sign changed.",
        f"The threshold is where {proxy.rule().in_words(proxy.sign < 0)}, in a test of "
        f"{_size(proxy)}.",
    ]


def failures(proxy: "Proxy") -> list[str]:
    return [
        f"The proxy fails {failure}, so it was chosen without those {failure.tests} tests and "
        f"decides nothing there. The launches that it would have made there promised a gain of "
        f"{failure.promised:+.3g} and delivered {failure.delivered:+.3g}."
        for failure in proxy.failures
    ]


def suggestion(proxy: "Proxy") -> list[str]:
    """The smallest composite that is about as good, if that is not this one."""
    few = proxy.smallest
    if len(few) >= np.count_nonzero(proxy.weight):
        return []
    return [
        f"{listing(few)} alone would keep at least {ABOUT_AS_GOOD:.0%} of the quality: "
        f"{proxy.steps[len(few) - 1].quality:.2f}, against {proxy.quality[0]:.2f}. "
        f"For that proxy, add `--max-metrics {len(few)}`."
    ]


def metrics_table(proxy: "Proxy") -> pd.DataFrame:
    """Each metric's `weight` and `share`, and what it `adds` to the `quality` of those above it."""
    table = proxy.weights.to_frame().assign(share=np.nan if proxy.share is None else proxy.share)
    quality = pd.Series({step.metric: step.quality for step in proxy.steps}, dtype=float)
    table = table.loc[[*quality.index, *table.index.drop(quality.index)]]
    adds = quality - quality.shift(fill_value=0)
    return table.assign(quality=quality, adds=adds).rename_axis("metric").reset_index()


def to_html(proxy: "Proxy") -> str:
    """For a notebook. Names are escaped."""

    def paragraph(sentences: list[str]) -> str:
        return f"<p>{escape(' '.join(sentences))}</p>" if sentences else ""

    parts = [paragraph(headline(proxy)), paragraph(failures(proxy))]
    if proxy.established:
        table = metrics_table(proxy).dropna(axis=1, how="all")
        lower = table["metric"].isin(proxy.lower_is_better)
        table.insert(1, "better when", np.where(lower, "lower", "higher"))
        parts += [
            "<pre>{}</pre>".format(escape("\n".join(rule_lines(proxy)))),
            paragraph(rule_terms(proxy)),
            table.to_html(index=False, max_rows=30, float_format="{:.3g}".format, na_rep=""),
            paragraph(suggestion(proxy)),
        ]
    return f"<div>{''.join(parts)}</div>"


def _size(proxy: "Proxy") -> str:
    size = "the median size" if proxy.size == 1 else f"{proxy.size:g} times the median size"
    return size if proxy.units is None else f"{size} ({proxy.units:,.0f} units)"
