"""Composites that arrive as plain columns, found from the linear relations among the effects."""

import numpy as np
from scipy.linalg import qr

from proxyrank.archive.estimates import Array, mean_of_known

# A composite may be this far from its formula, relatively: room for rounding.
TOLERANCE = 1e-3

# And this far in standard errors. A metric of its own misses any formula by about one.
ERROR_TOLERANCE = 0.05

# Experiments, beyond those that a relation fits by construction, in which it must also hold.
WITNESSES = 2

# A larger base is taken as pivoting gives it. Improving it took seconds for hundreds of metrics.
MOST_EXCHANGED = 100


def find_base_metrics(effect: Array, variance: Array) -> tuple[Array, Array]:
    """The columns that span all the others, and every column's weights (column, base) on them."""
    count = effect.shape[1]
    plain = np.arange(count), np.eye(count)
    distinct = np.unique(np.nan_to_num(effect), axis=0, return_index=True)[1]
    distinct = distinct[np.isfinite(effect[distinct]).any(1)]
    unit = np.sqrt(mean_of_known(variance, 0))
    effect, variance = effect[distinct] / unit, variance[distinct] / unit**2

    # Bringing each experiment, and then each metric, to a common size keeps every relation.
    row_size = np.sqrt(mean_of_known(effect**2 + variance, 1))[:, None]
    size = np.sqrt(mean_of_known((effect / row_size) ** 2, 0))
    if count < 2 or not (size > 0).all():
        return plain
    rows = effect / row_size / size
    complete = _completed(rows)
    if complete is None:
        return plain

    _, singular, directions = np.linalg.svd(complete, full_matrices=False)
    rank = int((singular > TOLERANCE * np.sqrt(len(complete))).sum())
    if rank == count:
        return plain
    base = _most_distinct(directions[:rank] * size)
    weights = np.zeros((count, count))
    weights[:, base] = np.linalg.solve(directions[:rank, base], directions[:rank]).T
    weights[np.abs(weights) < TOLERANCE] = 0

    own = ~_witnessed(weights, rows, variance / (row_size * size) ** 2)
    own[base] = True
    weights[own] = np.eye(count)[own]
    return np.flatnonzero(own), (weights * (unit * size)[:, None] / (unit * size))[:, own]


def _witnessed(weights: Array, rows: Array, variance: Array) -> Array:
    """Whether each column's formula holds in enough experiments that measured all its terms."""
    terms = weights != 0
    tested = np.isfinite(rows) & (np.isnan(rows) @ terms.T.astype(float) == 0)
    miss = np.where(tested, rows - np.nan_to_num(rows) @ weights.T, 0)
    close = (miss**2).sum(0) <= ERROR_TOLERANCE**2 * np.where(tested, variance, 0).sum(0)
    # Among many terms a few vanish by chance, so a long formula needs more witnesses.
    return close & (tested.sum(0) >= 11 * terms.sum(1) // 10 + WITNESSES)


def _completed(rows: Array) -> Array | None:
    """Rows without holes that obey the same relations, or None if too few cells show any."""
    missing = np.isnan(rows)
    whole = rows[~missing.any(1)]
    if len(whole) == len(rows) or len(whole) >= rows.shape[1] + WITNESSES:
        return whole
    return _lowest_rank_fill(np.where(missing, 0, rows), missing)


def _lowest_rank_fill(rows: Array, missing: Array) -> Array | None:
    """Fill each hole by ridge regression on its row, with less ridge in every round."""
    ranks = np.arange(min(rows.shape))
    most = ranks[ranks * (sum(rows.shape) - ranks) <= 0.9 * (~missing).sum()].max()
    for ridge in np.geomspace(1, TOLERANCE**2 / 100, 24):
        values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        rank = max(1, int((values > ridge / 3).sum()))
        # While the ridge is large, the holes themselves add to the rank.
        if rank > most and ridge < 0.2:
            return None
        factors = vectors[:, -rank:] * np.sqrt(values[-rank:])
        products = (factors[:, :, None] * factors[:, None, :]).reshape(len(factors), -1)
        gram = (~missing @ products).reshape(-1, rank, rank) + ridge * np.eye(rank)
        scores = np.linalg.solve(gram, (np.where(missing, 0, rows) @ factors)[..., None])[..., 0]
        rows = np.where(missing, scores @ factors.T, rows)
    return rows


def _most_distinct(columns: Array) -> Array:
    """Columns that enclose much volume, and from which the others are made with few terms.

    Averages lie inside the metrics that they average, so these are the metrics that a team began
    with. Any base spans the same candidates; only the prior sees the difference.
    """
    base = qr(columns, mode="r", pivoting=True)[1][: len(columns)]
    while len(base) <= MOST_EXCHANGED:
        weights = np.linalg.solve(columns[:, base], columns)
        terms, gains = (np.abs(weights) > TOLERANCE).sum(), {}
        for leaving, entering in np.argwhere(np.abs(weights) > 0.8):
            growth = weights[leaving, entering]
            exchanged = weights - np.outer(weights[:, entering], weights[leaving] / growth)
            exchanged[leaving] = weights[leaving]
            saved = terms - (np.abs(exchanged) > TOLERANCE).sum()
            gains[leaving, entering] = np.log(abs(growth)) + 1.5 * saved / weights.shape[1]
        leaving, entering = max(gains, key=gains.__getitem__)
        if gains[leaving, entering] < TOLERANCE:
            break
        base[leaving] = entering
    return np.sort(base)
