"""Files and frames as streams of batches. Tables of summaries and unit-level rows share these."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from proxyrank.errors import InputError
from proxyrank.io import files
from proxyrank.io.sources.batches import Source
from proxyrank.io.sources.frame import Frame, to_arrow
from proxyrank.io.sources.parquet import Parquet
from proxyrank.io.sources.spreadsheet import open_spreadsheet
from proxyrank.io.sources.text import Csv
from proxyrank.storage import HDF5_MARK


def open_sources(source: Any) -> list[Source]:
    """A source for a table in memory, or for each file that has rows."""
    name = files.describe(source)
    opened: list[Source]
    if isinstance(source, pd.DataFrame):
        opened = [Frame(to_arrow(source), name)]
    elif files.in_memory(source):
        opened = [Frame(pa.table(source), name)]
    else:
        # Engines write a part for every worker, even one that had no rows.
        opened = [_open_file(path) for path in files.find_files(source) if path.stat().st_size]
    if filled := [part for part in opened if part.rows]:
        return filled
    raise InputError(f"{name} is empty, or has no rows below its header. It needs both.")


def _open_file(path: Path) -> Source:
    suffix = path.suffix.lower()
    with files.reading(path):
        with path.open("rb") as file:  # some engines give their Parquet files no suffix
            start = file.read(4)
        if start == HDF5_MARK:
            raise InputError(
                f"{path} is a saved file, where a table is expected. Keep tables and saved "
                "archives (.nc) apart."
            )
        if suffix in files.SPREADSHEETS:
            return open_spreadsheet(path)
        return Parquet(path) if start == b"PAR1" or suffix in files.PARQUET else Csv(path)
