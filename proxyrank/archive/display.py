"""An archive as a notebook shows it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from markupsafe import escape

from proxyrank.errors import listing

if TYPE_CHECKING:
    from proxyrank.archive.archive import Archive

ROWS_SHOWN = 20


def to_html(archive: "Archive") -> str:
    """The counts, a line for each metric, and what was left out. Names are escaped."""
    used = int(np.isfinite(archive.estimates.effect[:, 0]).sum())
    source = archive.settings.covariance_source or "given as arrays"
    headline = (
        f"{len(set(archive.parents))} tests, {len(archive.experiments)} comparisons, {used} of "
        f"them with the north star {archive.north_star!r}; {len(archive.candidates)} candidates. "
        f"Sampling covariance: {archive.level} ({source})."
    )
    parts = [f"<p><b>Archive</b>: {escape(headline)}</p>", _table(_metrics(archive))]
    if archive.ledger:
        causes = archive.exclusions_by_cause.rename(columns={"cause": "left out because"})
        for names in ("experiments", "metrics"):
            causes[names] = causes[names].map(lambda listed: listing(listed, 3))
        parts.append(_table(causes))
    return f"<div>{''.join(parts)}</div>"


def _metrics(archive: "Archive") -> pd.DataFrame:
    """Effects are shown as measured, whichever way is better."""
    names = archive.metrics + archive.composites
    turned = np.isin(names, archive.settings.lower_is_better or ())
    plain = archive.estimates.expanded
    effect = pd.DataFrame(plain.effect * np.where(turned, -1, 1))
    se = pd.DataFrame(np.sqrt(plain.variance))
    columns = {
        "metric": names,
        "better when": np.where(turned, "lower", "higher"),
        "comparisons": effect.count(),
        "median effect": effect.median(),
        "median standard error": se.median(),
        "beyond 1.96 standard errors": (effect.abs() > 1.96 * se).sum(),
    }
    return pd.DataFrame(columns)


def _table(frame: pd.DataFrame) -> str:
    return frame.to_html(index=False, max_rows=ROWS_SHOWN, float_format="{:.3g}".format, na_rep="")
