"""Files and frames as streams of batches."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from proxyrank.io import files, tables
from proxyrank.io.units.sources.frame import Frame
from proxyrank.io.units.sources.parquet import Parquet
from proxyrank.io.units.sources.pieces import Source
from proxyrank.io.units.sources.text import Csv


def open_sources(source: Any) -> list[Source]:
    if isinstance(source, pd.DataFrame):
        return [Frame(tables.to_arrow(source), "the DataFrame row")]
    if hasattr(source, "__arrow_c_stream__"):
        return [Frame(pa.table(source), "the table row")]
    return [_open_file(path) for path in files.find_files(source)]


def _open_file(path: Path) -> Source:
    if path.suffix.lower() in files.SPREADSHEETS:
        sheet = tables.read_table(path).drop(columns="column 1", errors="ignore")  # row numbers
        text = tables.to_arrow(sheet.reset_index(drop=True))
        return Frame(text, f"{path} row", sheet.index.to_numpy(), sheet.attrs["decimal"])
    with files.reading(path):
        with path.open("rb") as file:  # some engines give their Parquet files no suffix
            is_parquet = file.read(4) == b"PAR1" or path.suffix.lower() in files.PARQUET
        return Parquet(path) if is_parquet else Csv(path)
