"""Sampling-error correlations borrowed from elsewhere, for archives that know only variances."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from proxyrank.archive import Archive, Array
from proxyrank.errors import InputError, listing
from proxyrank.io import naming, tables
from proxyrank.io.saved import rebuilt
from proxyrank.storage import StrPath

ROUNDING = 0.005  # of a correlation printed with two decimals


def borrow_correlation(
    archive: Archive, correlation: float | Mapping[str, float] | pd.DataFrame | StrPath
) -> Archive:
    """Fill in Ω_k as r_ij √(v_i v_j), for an archive that knows only its variances.

    The correlation between two metrics across the units of any one period is a good r.

    Args:
        archive: An archive whose level is `variances`.
        correlation: Each candidate's sampling-error correlation with the north star, as one number
            or by name. Or a whole matrix with the metrics' names on both sides, as a DataFrame or
            a file, which makes the level `full`. Give it for the metrics as they were measured,
            before `lower_is_better` changed any sign.
    """
    if archive.level != "variances":
        raise InputError(
            "this archive has its own sampling covariances, so none need be borrowed or swept. "
            "Rank it as it is."
        )
    metrics = archive.data["metric"].values.tolist()
    variance = archive.data["variance"].values
    flipped = np.isin(metrics, archive.settings.lower_is_better or ())
    sd = np.where(flipped, -1, 1) * np.sqrt(variance)
    source = "borrowed correlations"
    if isinstance(correlation, int | float):
        source = f"an assumed correlation of {correlation:g}"
        correlation = dict.fromkeys(archive.candidates, correlation)
    settings = replace(archive.settings, covariance_source=source, covariance_assumed=True)

    if isinstance(correlation, Mapping | pd.Series):
        given = dict(correlation) | {archive.north_star: 1}
        if faulty := [name for name in metrics if not abs(given.get(name, np.nan)) <= 1]:
            raise InputError(f"give {listing(faulty)} a sampling-error correlation within ±1.")
        star = sd[:, [metrics.index(archive.north_star)]]
        cross = np.array([given[name] for name in metrics]) * sd * star
        return rebuilt(archive, variance=variance, covariance=cross, settings=settings)
    matrices = _read_matrix(correlation, metrics) * sd[:, :, None] * sd[:, None, :]
    return rebuilt(archive, covariance=matrices, settings=settings)


def _read_matrix(source: pd.DataFrame | StrPath, metrics: list[str]) -> Array:
    """The metrics' rows and columns of a correlation matrix. One triangle is enough."""
    if isinstance(source, pd.DataFrame) and list(source.index) == list(source.columns):
        source = source.rename_axis("name of the metric")
    table = tables.read_table(source)
    texts = [tables.labels(column).tolist() for _, column in table.iloc[:, [0, -1]].items()]
    # Parquet stores a DataFrame's index last.
    labels = texts[1] if naming.match_name(metrics[0], texts[1]) else texts[0]
    where = table.attrs["source"]
    rows = [labels.index(naming.find_name(name, labels, "row", where)) for name in metrics]
    columns = [naming.find_name(name, list(table), "column", where) for name in metrics]
    matrix = np.column_stack(list(tables.numbers(table, columns).values()))[rows]
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    sound = (np.abs(matrix) <= 1 + ROUNDING) & (np.abs(matrix - matrix.T) <= ROUNDING)
    np.fill_diagonal(sound, ~(np.abs(matrix.diagonal() - 1) > ROUNDING))
    for i, j in np.argwhere(~sound)[:1]:
        raise InputError(
            f"{tables.place(table, table.index[rows[i]])}: the correlation of {metrics[i]!r} with "
            f"{metrics[j]!r} is {matrix[i, j]:g}. Give a symmetric matrix of values within ±1, "
            "with ones on its diagonal."
        )
    matrix = (matrix + matrix.T) / 2
    np.fill_diagonal(matrix, 1)
    deficit = max(0, -np.linalg.eigvalsh(matrix)[0])
    if deficit > ROUNDING * len(metrics):
        raise InputError(
            f"{where}: no data could give these correlations together (an eigenvalue is "
            f"{-deficit:.2g}). Compute them all on the same units."
        )
    return (matrix + deficit * np.eye(len(metrics))) / (1 + deficit)  # undo the rounding's harm
