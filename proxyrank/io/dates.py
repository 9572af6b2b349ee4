"""Text cells as times. A date that could be day or month first is never guessed."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from proxyrank.io.cells import MISSING, CellError, decimal_mark, to_numbers

_YEAR_LAST = re.compile(r"(?<![\d./:-])(\d\d?)([./-])(\d\d?)\2\d\d")
_COMPACT = r"(19|20)\d\d[01]\d[0-3]\d"  # 20260331 is a date, though it is also a number
_SERIAL = r"[3-5]\d{4}(\.\d+)?"  # 1982 to 2064
_DAY_ZERO = datetime(1899, 12, 30)
_NO_YEAR = datetime.min


def to_times(cells: pd.Series, *, serials: bool = False) -> pd.Series:
    """Dates, or plain numbers such as days since the start: values that sort in time.

    With `serials`, a number such as 46027 is a date as a spreadsheet counts it.
    """
    codes, spellings = pd.factorize(cells.fillna("").astype(str))
    written = spellings.where(~spellings.str.lower().isin(MISSING), "")
    try:
        times = _read(written.tolist(), serials)
    except CellError as error:
        raise CellError(str(error), int(np.argmax(codes == error.position))) from None
    return pd.Series(times[codes], cells.index)


def not_before(times: pd.Series, moment: object) -> pd.Series:
    """Which times are at or after a moment that the user gave."""
    return times >= _comparable(moment, times)


def not_after(times: pd.Series, moment: object) -> pd.Series:
    """Which times are at or before a moment. A date alone stands for its whole day."""
    limit = _comparable(moment, times)
    whole_day = isinstance(limit, pd.Timestamp) and limit == limit.normalize()
    return (times.dt.normalize() if whole_day else times) <= limit


def _comparable(moment: object, times: pd.Series) -> pd.Timestamp | float:
    limit = to_times(pd.Series([str(moment)]))
    if (limit.dtype.kind == "M") != (times.dtype.kind == "M") or limit.isna().all():
        kind = "a date, as in 2026-03-31" if times.dtype.kind == "M" else "a number"
        raise CellError(f"{str(moment)!r} cannot be compared with {times.max()}. Give {kind}.")
    return limit.iloc[0]


def _read(texts: list[str], serials: bool) -> np.ndarray:
    counted = [serials and bool(re.fullmatch(_SERIAL, text)) for text in texts]
    plain = [text for text, serial in zip(texts, counted, strict=True) if text and not serial]
    if not all(re.fullmatch(_COMPACT, text) for text in plain):
        with suppress(CellError):
            cells = pa.array(texts, pa.string())
            return to_numbers(cells, decimal_mark(cells) or ".")
    day_first = _day_comes_first(texts)
    dates: list[datetime | None] = [None] * len(texts)
    for i, text in enumerate(texts):
        if text:
            dates[i] = (
                _DAY_ZERO + timedelta(float(text)) if counted[i] else _date(text, day_first, i)
            )
    return np.array(dates, "datetime64[us]")


def _date(text: str, day_first: bool, position: int) -> datetime:
    day_first = day_first and bool(_YEAR_LAST.search(text))
    with suppress(ValueError, OverflowError):
        date = parser.parse(text, dayfirst=day_first, ignoretz=True, default=_NO_YEAR)
        if 1800 < date.year < 2200:
            return date
    raise CellError(f"{text!r} is not a date. Write dates as 2026-03-31.", position)


def _day_comes_first(texts: list[str]) -> bool:
    """The order that the column itself shows: by a number above 12, or by dots."""
    found = {i: match for i, text in enumerate(texts) if (match := _YEAR_LAST.search(text))}
    day_first = any(int(match[1]) > 12 for match in found.values())
    month_first = any(int(match[3]) > 12 for match in found.values())
    day_first |= not month_first and all(match[2] == "." for match in found.values())
    for position, match in found.items():
        if day_first == month_first and int(match[1]) != int(match[3]):
            raise CellError(
                f"{texts[position]!r} could be day or month first. Write dates as 2026-03-31.",
                position,
            )
    return day_first
