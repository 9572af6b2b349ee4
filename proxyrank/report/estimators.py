"""The classical estimators beside the posterior: what each is, and the ranks that it gives."""

import pandas as pd
import xarray as xr

from proxyrank.errors import listing
from proxyrank.ranking import ESTIMATORS, POSTERIOR, rank_scores
from proxyrank.report import tables
from proxyrank.report.wording import cell_text

MEANINGS = {
    POSTERIOR: "The model's estimate of ρ, which this page ranks by.",
    "ols_r": "The plain correlation of the measured effects, shared noise included.",
    "ols_slope": "The least-squares slope of the north star's measured effects on the candidate's.",
    "deming_slope": "A slope that allows for noise in both metrics, but not for what they share.",
    "deming_cov_slope": "A slope that allows for noise in both metrics, and for what they share.",
    "tc_slope": "The slope after the mean sampling covariance and variance are subtracted.",
    "pda": "That corrected covariance, over the candidate's corrected standard deviation.",
    "tc_rho": "The correlation after the mean sampling covariance and variances are subtracted.",
    "re_rho": "The correlation in a random-effects meta-analysis of the two metrics, by REML.",
    "obs_corr": "The correlation of the two metrics' sampling errors. It uses no effects.",
    "obs_cov": "The covariance of the two metrics' sampling errors. It uses no effects.",
    "share_significant": "Sensitivity: the share of tests in which the candidate is significant.",
}


def meanings(ranking: xr.Dataset, scores: xr.DataArray) -> pd.DataFrame:
    """A row per estimator; if the archive can rank, with its first choice and the leader's rank."""
    ranks = _ranks(ranking, scores)
    table = pd.DataFrame({"estimator": ranks.columns, "what it is": ranks.columns.map(_meaning)})
    if not ranking["can_rank"]:
        return table
    firsts = [ranks.index[column == column.min()] for _, column in ranks.items()]
    table["ranks first"] = [
        names[0] if len(names) == 1 else listing(names, 2) or "undefined" for names in firsts
    ]
    leader = ranks.loc[tables.leading(ranking, 1)[0]]
    table["rank of the leader"] = [_place(place) or "undefined" for place in leader]
    return table


def side_by_side(ranking: xr.Dataset, scores: xr.DataArray) -> pd.DataFrame:
    """A row per candidate: each score, and in brackets its rank if the archive can rank."""
    table, ranks = tables.exact_table(ranking, scores), _ranks(ranking, scores)
    columns = {}
    for name, column in ranks.loc[table["candidate"]].items():
        places = [_place(place) if ranking["can_rank"] else "" for place in column]
        columns[name] = [
            cell_text(value) + (f"\N{NO-BREAK SPACE}({place})" if place else "")
            for value, place in zip(table[name], places, strict=True)
        ]
    return table[["candidate"]].assign(**columns)


def _ranks(ranking: xr.Dataset, scores: xr.DataArray) -> pd.DataFrame:
    ranks = rank_scores(scores).to_pandas().T
    ranks.insert(0, POSTERIOR, ranking["rank"].to_series())
    return ranks


def _place(rank: float) -> str:
    return "" if pd.isna(rank) else f"{rank:g}"


def _meaning(name: str) -> str:
    if name in MEANINGS:
        return MEANINGS[name]
    entry = ESTIMATORS[name]
    return f"A {entry.quantity}. The sampling-error covariance: {entry.treatment}."
