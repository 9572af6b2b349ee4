"""A ranking as a table: exact for programs, rounded for people."""

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.archive import Archive
from proxyrank.ranking import ranking_losses
from proxyrank.report.wording import percent

# What orders the candidates, and so is withheld when the archive cannot rank them.
ORDER = ["rank", "expected_rank", "rank_lower", "rank_upper", "p_best", "p_top"]


def leading(ranking: xr.Dataset, most: int) -> list[str]:
    """The first candidates that have a score; in the archive's order if it cannot rank them."""
    ranks = ranking["rank"].to_series()[ranking["score"].notnull().values]
    return ranks.sort_values(kind="stable").index[:most].tolist()


def exact_table(ranking: xr.Dataset, beside: xr.DataArray | None = None) -> pd.DataFrame:
    """A row per candidate, best first; in the archive's order if it cannot rank them.

    Each score is under its estimator's name. `beside` holds more of them: (estimator, candidate).
    """
    table = ranking.to_pandas().filter(["score", "lower", "upper", *ORDER])
    table = table.rename(columns={"score": ranking.attrs["estimator"]})
    if beside is not None:
        table = table.join(beside.to_pandas().T.drop(columns=table.columns, errors="ignore"))
    if not ranking["can_rank"]:
        table[table.columns.intersection(ORDER)] = float("nan")
    return table.sort_values("rank", kind="stable").rename_axis("candidate").reset_index()


def readable_table(ranking: xr.Dataset, beside: xr.DataArray | None = None) -> pd.DataFrame:
    """The same rows, with intervals and probabilities in words."""
    table = exact_table(ranking, beside)
    columns = {"rank": _written(table, "{rank:g}"), "candidate": table["candidate"]}
    if "lower" in table:
        columns["ρ"] = _written(table, "{posterior:+z.2f}").replace("", "undefined")
        columns["90% interval"] = _written(table, "{lower:+z.2f} to {upper:+z.2f}")
        columns["90% of ranks"] = _written(table, "{rank_lower:.0f} to {rank_upper:.0f}")
        columns["P(best)"] = table["p_best"].map(percent)
        if ranking.attrs["top"] < table["posterior"].count():
            columns[f"P(top {ranking.attrs['top']})"] = table["p_top"].map(percent)
    words = pd.DataFrame(columns)
    scores = table.drop(
        columns=["candidate", "posterior", "lower", "upper", *ORDER], errors="ignore"
    )
    return words.loc[:, (words != "").any()].join(scores)


def loss_table(scores: xr.DataArray, truth: xr.DataArray, top: int) -> pd.DataFrame:
    """How each estimator's scores (estimator, candidate) fare against a known truth, best first."""
    losses = ranking_losses(scores, truth, top).drop_dims("decile").to_pandas()
    losses = losses.sort_values("pair_accuracy", ascending=False)
    columns = {
        "pairs in the true order": losses["pair_accuracy"].map("{:.1%}".format),
        f"true top {top} found": losses["top_recovery"].map("{:.0%}".format),
        f"ρ lost by its top {top}": losses["top_regret"],
        "candidates scored": losses["scored"].map("{:.0%}".format),
    }
    return pd.DataFrame(columns).reset_index()


def covariance_table(archive: Archive, source: str) -> pd.DataFrame:
    """In how many experiments each candidate's covariance with the north star is known, and how."""
    pairs = archive.estimates.pairs()
    table = pd.DataFrame({"candidate": archive.candidates})
    table["experiments"] = np.isfinite(pairs.x).sum(-1)
    table["with a covariance"] = np.isfinite(pairs.c).sum(-1)
    table["source"] = np.where(table["candidate"].isin(archive.composites), "its parts", source)
    table["source"] = table["source"].where(table["with a covariance"] > 0, "unknown")
    return table


def _written(table: pd.DataFrame, template: str) -> pd.Series:
    text = pd.Series([template.format_map(row) for row in table.to_dict("records")])
    return text.mask(text.str.contains("nan"), "")
