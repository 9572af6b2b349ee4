"""Text cells as numbers, labels and dates. What could be read two ways is refused."""

from contextlib import suppress
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Array
from proxyrank.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "–", "—", ".")
USUAL_GAPS = ("NA", "N/A", "NULL", "null", "None", "\\N")  # as R and databases write them
TRUTH_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0"}
THOUSANDS = {".": ",", ",": "."}

_UNSEEN = str.maketrans("\u00a0\u202f", "  ", "\0\u200b\ufeff")
_ORNAMENTS = r"[\s\p{Z}\p{Sc}'’]"  # spaces, currency signs, apostrophes between thousands


class CellError(InputError):
    """A cell that cannot be read. The caller knows the file, and adds the place to the message."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def to_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as text. The id 7 reads the same whether stored as 7, 7.0 or '7'."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())
    try:
        return cells.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as UUIDs and binary digests
        return pa.array(map(_written, cells.to_pylist()), pa.large_string())


def to_label(text: str) -> str:
    """A name without the differences that cannot be seen: in accents, spaces and NULs."""
    return normalize("NFC", text).translate(_UNSEEN).strip()


def decimal_mark(cells: pa.Array) -> str | None:
    """The one mark under which the most cells are numbers; None if both do equally well."""
    bare = _bare(cells)
    point, comma = (pc.sum(_is_number(bare, mark)).as_py() or 0 for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def is_numeric(column: pa.Array) -> bool:
    """Whether a sampled column holds numbers, perhaps written as text."""
    if is_text(column):
        return len(column) > 0 and _mostly_numbers(column)
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(is_kind(column.type) for is_kind in (*kinds, pa.types.is_null))


def to_numbers(cells: pa.Array, mark: str | None = ".") -> Array:
    """Floats, with NaN for missing cells. `mark` is the file's decimal mark, if that is known."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if not is_text(cells):
        try:
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowNotImplementedError:
            raise CellError(f"it holds {cells.type}, not numbers. Convert it first.") from None
    if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        plain = pc.replace_substring(cells, ",", ".") if mark == "," else cells
        with suppress(pa.ArrowInvalid):
            gaps = pc.is_in(plain, pa.array(USUAL_GAPS))
            plain = pc.if_else(gaps, None, plain) if gaps.true_count else plain
            return to_numbers(plain.cast(pa.float64()))
    coded = cells.dictionary_encode(null_encoding="encode")
    codes = coded.indices.to_numpy()
    try:
        return _read_written_numbers(coded.dictionary.fill_null(""), mark)[codes]
    except CellError as error:
        raise CellError(str(error), int(np.argmax(codes == error.position))) from None


def to_times(cells: pd.Series) -> pd.Series:
    """Dates, or plain numbers such as days since the start: values that sort in time."""
    with suppress(CellError):
        text = pa.array(cells.tolist(), pa.string())
        return pd.Series(to_numbers(text, decimal_mark(text) or "."), cells.index)
    written = cells.mask(cells.str.lower().isin(MISSING))
    readings = [
        pd.to_datetime(written, format=style, errors="coerce", utc=True).dt.tz_localize(None)
        for style in ("ISO8601", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y")
    ]
    unread = [(reading.isna() & written.notna()).to_numpy() for reading in readings]
    whole = [reading for reading, gaps in zip(readings, unread, strict=True) if not gaps.any()]
    if whole:
        faulty, fault = (whole[0] != whole[-1]) & written.notna(), "could be day or month first"
    else:
        faulty, fault = min(unread, key=np.sum), "is not a date"
    for position in np.flatnonzero(faulty)[:1]:
        raise CellError(f"{cells.iloc[position]!r} {fault}. Write dates as 2026-03-31.", position)
    return whole[0]


def _mostly_numbers(cells: pa.Array) -> bool:
    """Whether at least half of the filled cells are numbers or truth values."""
    bare = _bare(cells.drop_null().cast(pa.large_string()))
    bare = bare.filter(pc.invert(pc.is_in(bare, pa.array(MISSING))))
    numbers = pc.or_(_is_number(bare, "."), _is_number(bare, ","))
    numbers = pc.or_(numbers, pc.is_in(bare, pa.array(list(TRUTH_VALUES))))
    return 2 * numbers.true_count >= len(bare)


def _written(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def _bare(cells: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(pc.utf8_lower(cells), _ORNAMENTS, "")
    bare = pc.replace_substring_regex(bare, r"^\((.+)\)$", r"-\1")  # an accountant's negative
    return pc.replace_substring(bare, "−", "-")


def _is_number(bare: pa.Array, mark: str) -> pa.Array:
    whole = rf"(\d+|[1-9]\d?\d?(\{THOUSANDS[mark]}\d\d\d)+)"
    digits = rf"({whole}(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?"
    return pc.match_substring_regex(bare, rf"^[+-]?({digits}%?|inf|infinity)$")


def _read_written_numbers(cells: pa.Array, mark: str | None) -> Array:
    """Read numbers as people write them: 1.234,5 or $1,234.50 or 12% or n/a."""
    bare = _bare(cells)
    for word, digit in TRUTH_VALUES.items():
        bare = pc.if_else(pc.equal(bare, word), digit, bare)
    bare = pc.if_else(pc.is_in(bare, pa.array(MISSING)), None, bare)
    mark = decimal_mark(bare) or mark
    if (position := pc.index(_is_number(bare, mark or "."), False).as_py()) >= 0:
        raise CellError(
            f"{cells[position].as_py()!r} is not a number with the decimal mark {mark or '.'!r}. "
            "Correct it, or empty the cell.",
            position,
        )
    marked = pc.match_substring_regex(bare, "[.,]")
    if mark is None and (position := pc.index(marked, True).as_py()) >= 0:
        raise CellError(
            f"{cells[position].as_py()!r} could hold a decimal mark or a thousands separator. "
            "Save the file with commas between cells, decimal points and no thousands separators.",
            position,
        )
    mark = mark or "."
    plain = pc.replace_substring(pc.replace_substring(bare, THOUSANDS[mark], ""), mark, ".")
    divisor = to_numbers(pc.if_else(pc.ends_with(plain, "%"), 100, 1))
    return to_numbers(pc.utf8_rtrim(plain, "%").cast(pa.float64())) / divisor
