"""Text cells as numbers or as plain text. What could be read two ways is refused."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Array
from proxyrank.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "–", "—", ".")
USUAL_GAPS = ("NA", "N/A", "NULL", "null", "None", "\\N")  # as R and databases write them
TRUTH_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0", "t": "1", "f": "0"}
THOUSANDS = {".": ",", ",": "."}

_ORNAMENTS = r"[\s\p{Z}\p{Sc}'’]"  # spaces, currency signs, apostrophes between thousands


class CellError(InputError):
    """A cell that cannot be read. The caller knows the file, and adds the place to the message."""

    def __init__(self, message: str, position: int = 0, words: int = 0) -> None:
        super().__init__(message)
        self.position = position
        self.words = words  # how many of the cells are no number at all


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def as_integers(cells: pa.Array) -> pa.Array:
    """Floats and decimals as integers, if all are whole. Other cells are left as they are."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        for whole in (pa.int64(), pa.decimal128(38, 0))[: 1 + pa.types.is_decimal(cells.type)]:
            with suppress(pa.ArrowInvalid):
                return cells.cast(whole)
    return cells


def to_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as text. The id 7 reads the same whether stored as 7, 7.0 or '7'."""
    cells = as_integers(cells)
    try:
        return cells.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as UUIDs and binary digests
        return pa.array(map(_written, cells.to_pylist()), pa.large_string())


def decimal_mark(cells: pa.Array) -> str | None:
    """The one mark under which the most cells are numbers; None if both do equally well."""
    bare = _bare(cells.cast(pa.large_string()))
    point, comma = (pc.sum(_is_number(bare, mark)).as_py() or 0 for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def decimal_marks(
    samples: Mapping[str, pa.Array], named: Collection[str], delimiter: str
) -> dict[str, str | None]:
    """The decimal mark of each sampled column of numbers; None where nothing tells.

    A column's own cells decide. Failing that, the columns that the user `named` do, and no others:
    a version such as 5.1 says nothing of the rest. Last comes the file's delimiter, since with
    semicolons 1.234 may be a whole number.
    """
    text = {name: cells for name, cells in samples.items() if is_text(cells)}
    own = {name: decimal_mark(cells) for name, cells in text.items()}
    shown = {mark for name, mark in own.items() if mark and name in named}
    common = shown.pop() if len(shown) == 1 else None

    def usual(cells: pa.Array) -> str | None:
        has_commas = pc.any(pc.match_substring(cells, ",")).as_py()
        return "." if delimiter == "," or not (delimiter == ";" or has_commas) else None

    marks = {name: own[name] or common or usual(cells) for name, cells in text.items()}
    return dict.fromkeys(samples, ".") | marks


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
        position = int(np.argmax(codes == error.position))
        words = np.count_nonzero(~_readable(coded.dictionary.fill_null(""))[codes])
        raise CellError(str(error), position, int(words)) from None


def _readable(cells: pa.Array) -> Array:
    """Which cells are numbers, truth values or missing."""
    bare = _bare(cells)
    numbers = pc.or_(_is_number(bare, "."), _is_number(bare, ","))
    return np.asarray(pc.or_(numbers, pc.is_in(bare, pa.array([*TRUTH_VALUES, *MISSING]))))


def _mostly_numbers(cells: pa.Array) -> bool:
    """Whether at least half of the filled cells are numbers or truth values."""
    cells = cells.drop_null().cast(pa.large_string())
    filled = cells.filter(pc.invert(pc.is_in(_bare(cells), pa.array(MISSING))))
    return 2 * int(_readable(filled).sum()) >= len(filled)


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
    bare = pc.if_else(pc.is_in(bare, pa.array(MISSING)), None, bare)
    if pc.all(pc.is_in(bare.drop_null(), pa.array([*TRUTH_VALUES, "0", "1"]))).as_py():
        for word, digit in TRUTH_VALUES.items():
            bare = pc.if_else(pc.equal(bare, word), digit, bare)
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
