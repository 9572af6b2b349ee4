"""Text as HTML. Whatever a user wrote is escaped, and shows as it was written."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

_JOINTS = re.compile(r"(?<=[_/])(?=\w)|(?<=[a-z]\.)(?=[a-z])|(?<=[a-z])(?=[A-Z])")
# A shorter word always fits on a line.
_LONG_WORD = re.compile(r"(\S{16,})")


def breakable(text: object) -> Markup:
    """Escaped text, in which a long name may wrap between its words."""
    pieces = _LONG_WORD.split(str(text))
    return Markup().join(
        Markup("<wbr>").join(_JOINTS.split(piece)) if i % 2 else escape(piece)
        for i, piece in enumerate(pieces)
    )


def prose(text: str, names: Iterable[str] = ()) -> Markup:
    """`breakable` text, in which `a command` is set as code, unless it is part of a name."""
    kept = [re.escape(name) for name in names if "`" in name]
    html, end = Markup(), 0
    for found in re.finditer("|".join([*kept, r"`([\w .=-]+)`"]), text):
        if found[1]:
            html += breakable(text[end : found.start()]) + Markup("<code>%s</code>") % found[1]
            end = found.end()
    return html + breakable(text[end:])
