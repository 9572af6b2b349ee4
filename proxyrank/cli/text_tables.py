"""Tables for people to read, at any width of terminal."""

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table

from proxyrank.cli.escaping import printable
from proxyrank.report.wording import cell_text

GAP = 2


def print_table(frame: pd.DataFrame, title: str | None, width: int) -> None:
    """Columns that do not fit go on in a table below, beside the same row labels."""
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    names = [printable(cell_text(str(name))) for name in frame.columns]
    cells = [[printable(cell_text(cell)) for cell in column] for _, column in frame.items()]
    # Headers break between words. Only a sentence or a very long name breaks in a cell.
    least = [
        min(max(map(cell_len, [*name.split(), *column, ""])), width // 2)
        for name, column in zip(names, cells, strict=True)
    ]
    label = names.index("candidate") if "candidate" in names else 0
    console.print(printable(f"\n{title}") if title else "")
    for part in _parts(least, label, width):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        spare = max(width + GAP - sum(least[i] + GAP for i in part), 0)
        for i in part:
            justify: JustifyMethod = "right" if frame.dtypes.iloc[i].kind in "fiu" else "left"
            extra = min(max(map(cell_len, [names[i], *cells[i]])) - least[i], spare)
            table.add_column(names[i], justify=justify, overflow="fold", width=least[i] + extra)
            spare -= extra
        for row in zip(*(cells[i] for i in part), strict=True):
            table.add_row(*row)
        console.print(table, "")


def _parts(widths: list[int], label: int, room: int) -> list[list[int]]:
    """The columns in runs that fit. Each run after the first starts with the label's."""
    parts = [list(range(label + 1))]
    for column in range(label + 1, len(widths)):
        taken = sum(widths[i] + GAP for i in parts[-1])
        if taken + widths[column] > room and parts[-1][-1] != label:
            parts.append([label])
        parts[-1].append(column)
    return parts
