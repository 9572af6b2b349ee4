"""Results on standard output, notes on standard error."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.escaping import csv_cell, printable
from proxyrank.report import marks

if TYPE_CHECKING:
    import pandas as pd

TEXT_WIDTH = 96


def formats_option(*formats: str) -> Any:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default="table",
        show_default=True,
        help="How to print the result.",
    )


format_option = formats_option("table", "csv", "json")


def mark_lower_is_better(names: Iterable[str]) -> None:
    """Mark these metrics in every table, plot and document until the command ends."""
    click.get_current_context().with_resource(marks.marking(names))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_paragraph(sentences: Iterable[str], bullet: str = "") -> None:
    if text := printable(" ".join(sentences)):
        width = min(TEXT_WIDTH, _width())
        indents: Any = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
        click.echo(textwrap.fill(text, width, break_on_hyphens=False, **indents))


def print_frame(frame: "pd.DataFrame", output_format: str, title: str | None = None) -> None:
    """Print the frame's columns, without its index."""
    if output_format != "table" and (lower := marks.marked_names()):
        for column in frame.columns.intersection(["candidate", "metric"])[:1]:
            frame = frame.assign(lower_is_better=frame[column].isin(lower))
    if output_format == "json":
        print_json(frame.to_dict("records"))
    elif output_format == "csv":
        inert = frame.map(csv_cell).rename(columns=csv_cell)
        click.echo(inert.to_csv(index=False, lineterminator="\n"), nl=False)
    else:
        from proxyrank.cli.text_tables import print_table

        print_table(frame, title, _width())


def print_findings(
    findings: list[str],
    facts: Mapping[str, Any],
    exact: "pd.DataFrame",
    readable: "pd.DataFrame",
    output_format: str,
    title: str | None = None,
) -> None:
    """Sentences and a table: the `readable` one for people, and the `exact` one for programs."""
    if output_format == "json":
        print_json({**facts, "summary": " ".join(findings), "rows": exact.to_dict("records")})
    elif output_format == "csv":
        print_frame(exact, "csv")
        note(" ".join(findings))
    else:
        print_paragraph(findings)
        print_frame(readable, "table", title)


def print_json(document: Any) -> None:
    """Print strict JSON, in which an undefined number is null."""
    if isinstance(document, dict) and (lower := marks.marked_names()):
        document = {**document, "lower_is_better": lower}
    loose = json.dumps(document, default=lambda value: value.tolist())
    strict = json.loads(loose, parse_constant=lambda _: None)
    print_line(json.dumps(strict, indent=2, ensure_ascii=False))


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
