"""Users' text, made harmless to a terminal and to a spreadsheet."""

import re
from typing import Any

# Control characters but tab and newline, and those that reorder the text around them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters spelled out, in the form that JSON also reads."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def csv_cell(cell: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    if not isinstance(cell, str):
        return cell
    return printable(f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell)
