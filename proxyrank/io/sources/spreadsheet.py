"""Rows from a workbook, which is read whole."""

from pathlib import Path
from zipfile import ZipFile, is_zipfile

import pandas as pd
from python_calamine import CalamineError

from proxyrank.errors import InputError, listing
from proxyrank.io import layouts
from proxyrank.io.sources.frame import Frame, to_arrow

MAX_BYTES = 256 * 2**20  # unpacked


def open_spreadsheet(path: Path) -> Frame:
    """The one table in a workbook. Sheets of notes may stand beside it."""
    if _unpacked_size(path) > MAX_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_BYTES:,} bytes, the limit for a workbook. Save it as CSV."
        )
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(error) from error
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 2}
    if len(tables) > 1:
        raise InputError(f"{path} has tables on sheets {listing(tables)}. Save one on its own.")
    sheet = next(iter((tables or sheets).values()))
    sample = sheet.head(layouts.SAMPLE_LINES).to_numpy().tolist() or [[]]
    top = layouts.header_position(sample)
    body = sheet.iloc[top + 1 :]
    body = body.mask(body == "").dropna(how="all").set_axis(sample[top], axis=1)
    # Like a file with tabs, a sheet says nothing of the decimal mark in its text cells.
    return Frame(to_arrow(body), str(path), (body.index + 1).tolist(), delimiter="\t")


def _unpacked_size(path: Path) -> int:
    if not is_zipfile(path):
        return path.stat().st_size
    with ZipFile(path) as workbook:
        return sum(member.file_size for member in workbook.infolist())
