"""The report: one HTML file that needs no network and runs no script."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
import xarray as xr
from markupsafe import Markup, escape

from proxyrank import models, storage
from proxyrank.archive import Archive
from proxyrank.errors import InputError
from proxyrank.progress import progress_bar
from proxyrank.report import tables, wording
from proxyrank.report.blocks import Block
from proxyrank.report.case import Case
from proxyrank.report.marks import mark, marking
from proxyrank.report.sections import SECTIONS, Section


def write_report(
    archive: Archive,
    path: storage.StrPath,
    posterior: xr.DataTree | None = None,
    *,
    top: int = 5,
    sections: Mapping[str, Section] = SECTIONS,
    **fitting: Any,
) -> xr.Dataset:
    """Write the whole case on one page, and return the ranking that it shows.

    Args:
        archive: Past experiments.
        path: Where to write. A failure leaves any earlier file as it was.
        posterior: From `fit`, best with `log_likelihood=True` and `predictive=True`. By default
            it is fitted here. Its seed serves the diagnostics too.
        top: The length of the shortlist.
        sections: What follows the first screen: by title, a function from a `Case` to blocks.
        fitting: Arguments of `fit`, such as `model` and `seed`, if there is no `posterior`.
    """
    if posterior is not None and fitting:
        raise InputError(f"`{min(fitting)}` cannot change a fitted posterior. Give one of the two.")
    with storage.atomic(path) as scratch, marking(archive.settings.get("lower_is_better", [])):
        if posterior is None:
            posterior = models.fit(archive, log_likelihood=True, predictive=True, **fitting)
        case = Case(archive, posterior, top)
        loader = jinja2.PackageLoader(__package__)
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.filters["prose"] = _prose
        environment.filters["marked"] = lambda name: f"{name}{mark(name)}"
        page = environment.get_template("page.html").render(
            titles=list(sections), sections=_worked_out(sections, case), **_first_screen(case)
        )
        scratch.write_text(page, encoding="utf-8")
    return case.ranking


def _first_screen(case: Case) -> dict[str, Any]:
    ranking, archive = case.ranking, case.archive
    shortlist = tables.exact_table(ranking).dropna(subset="rank").head(case.top)
    return {
        "archive": archive,
        "simulated": archive.settings.get("covariance_source") == "simulated",
        "headline": wording.headline(ranking),
        "confidence": wording.confidence(ranking),
        "shortlist": shortlist.to_dict("records"),
        "has_rest": case.top < ranking["score"].count(),
        "top": case.top,
        "why": wording.grounds(ranking, case.diagnosis),
        "caveats": wording.caveats(ranking),
        "problems": ranking.attrs["problems"],
        "percent": wording.percent,
    }


def _prose(text: str) -> Markup:
    """Escaped text, in which `a name` is set as code."""
    return Markup(re.sub(r"`([\w .=-]+)`", r"<code>\1</code>", str(escape(text))))


def _worked_out(sections: Mapping[str, Section], case: Case) -> Iterator[tuple[str, list[Block]]]:
    for title, section in progress_bar(sections.items(), label="Writing the report"):
        yield title, list(section(case))
