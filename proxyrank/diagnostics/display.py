"""A diagnosis as a notebook shows it."""

import numpy as np
import xarray as xr
from markupsafe import escape

from proxyrank.diagnostics.summaries import SECTIONS, tables

ROWS_SHOWN = 20


class Diagnosis(xr.DataTree):
    """The result of `diagnose`: a DataTree that a notebook shows in words."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        if "advice" not in self.attrs:  # one check of it
            return super()._repr_html_()
        able = "can" if self["can_rank"] else "cannot"
        headline = f"this archive {able} rank proxies for {self.attrs['north_star']!r}."
        parts = [f"<p><b>Diagnosis</b>: {escape(headline)}</p>"]
        for key, heading in SECTIONS.items():
            if items := [f"<li>{escape(text)}</li>" for text in np.atleast_1d(self.attrs[key])]:
                parts.append(f"<p><b>{heading}</b></p><ul>{''.join(items)}</ul>")
        for title, table in tables(self).items():
            html = table.to_html(
                index=False, max_rows=ROWS_SHOWN, float_format="{:.3g}".format, na_rep=""
            )
            parts.append(f"<details><summary>{escape(title)}</summary>{html}</details>")
        return f"<div>{''.join(parts)}</div>"
