"""A ranking as text, for `rank`, `demo` and `report`, which load this when they run."""

from typing import Any

import click
import xarray as xr

from proxyrank.cli.printing import note, print_frame, print_json, print_paragraph
from proxyrank.report import group_tables, tables, wording


def conclusion(ranking: xr.Dataset) -> list[str]:
    return [wording.headline(ranking), *wording.confidence(ranking)]


def print_table(ranking: xr.Dataset, beside: xr.DataArray | None, most: int | None = None) -> None:
    """The first `most` rows, then what they come to."""
    table = tables.readable_table(ranking, beside)
    shown = table.iloc[:most]
    print_frame(shown, "table")
    if len(shown) < len(table):
        click.echo(f"... and {len(table) - len(shown)} more candidates.\n")
    print_paragraph(conclusion(ranking))
    print_paragraph(wording.error_slope(ranking))


def print_csv(ranking: xr.Dataset, beside: xr.DataArray | None) -> None:
    can_rank = ranking["can_rank"].item()
    print_frame(tables.exact_table(ranking, beside).assign(can_rank=can_rank), "csv")
    note(" ".join([*conclusion(ranking), *wording.error_slope(ranking)]))


def print_document(ranking: xr.Dataset, beside: xr.DataArray | None) -> None:
    print_json(document(ranking, beside))


def document(ranking: xr.Dataset, beside: xr.DataArray | None) -> dict[str, Any]:
    table = tables.exact_table(ranking, beside)
    ends = {"mean": "error_slope", "lower": "error_slope_lower", "upper": "error_slope_upper"}
    slope = {end: ranking[name].item() for end, name in ends.items() if name in ranking}
    return {
        "can_rank": ranking["can_rank"].item(),
        "leader": table["candidate"][0] if table["rank"][0] == 1 else None,
        "summary": " ".join(conclusion(ranking)),
        **ranking.attrs,
        "error_slope": slope or None,
        "undefined": wording.undefined(ranking, beside),
        "candidates": table.to_dict("records"),
    }


PRINTERS = {"table": print_table, "csv": print_csv, "json": print_document}


def print_groups(ranking: xr.Dataset, output_format: str) -> None:
    """The result of `rank(by=)`."""
    findings, by = group_tables.findings(ranking), ranking.attrs["by"]
    if output_format == "json":
        groups = ranking[["can_rank", "verdict"]].reset_coords(drop=True).to_dataframe()
        document: dict[str, Any] = {
            "summary": " ".join(findings),
            **ranking.attrs,
            "groups": groups.reset_index().to_dict("records"),
            "candidates": group_tables.exact_table(ranking).to_dict("records"),
        }
        print_json(document)
    elif output_format == "csv":
        print_frame(group_tables.exact_table(ranking), "csv")
        note(" ".join(findings))
    else:
        print_paragraph([f"ρ by {by}, with 90% intervals. * differs from most other groups."])
        print_frame(group_tables.readable_table(ranking), "table")
        print_paragraph(findings)
    _note(ranking.attrs["notes"], ranking.attrs["problems"])


def note_caveats(ranking: xr.Dataset) -> None:
    _note(wording.caveats(ranking), ranking.attrs.get("problems", []))


def _note(caveats: list[str], problems: list[str]) -> None:
    for sentence in caveats:
        note(f"Note: {sentence}")
    for problem in problems:
        note(f"Warning: {problem}")
