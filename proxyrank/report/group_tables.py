"""A ranking by area or period, as tables and sentences."""

import pandas as pd
import xarray as xr

from proxyrank.errors import listing
from proxyrank.ranking.by_group import MARGIN, differences
from proxyrank.report.tables import ORDER

MOST_SENTENCES = 5


def leading(ranking: xr.Dataset, most: int | None = None) -> list[str]:
    """The candidates by their median ρ over the groups. Those that differ are never left out."""
    by = ranking.attrs["by"]
    scores = ranking["score"].to_pandas().median()
    if ranking["can_rank"].any():
        scores = scores.sort_values(ascending=False, kind="stable")
    odd = ranking["differs"].any(by).to_pandas()[scores.index]
    kept = odd.sort_values(ascending=False, kind="stable").index[:most]
    return scores.index[scores.index.isin(kept)].tolist()


def exact_table(ranking: xr.Dataset) -> pd.DataFrame:
    """A row for each group and candidate. A group that cannot rank has no order."""
    by = ranking.attrs["by"]
    table = ranking.sel(candidate=leading(ranking)).to_dataframe([by, "candidate"])
    table[ORDER] = table[ORDER].where(table["can_rank"], axis=0)
    columns = ["score", "lower", "upper", "differs", "p_differs", "others", *ORDER]
    table = table[[*columns, "experiments", "can_rank", "reason"]]
    return table.rename(columns={"score": "posterior"}).reset_index()


def readable_table(ranking: xr.Dataset) -> pd.DataFrame:
    """A row for each candidate and a column for each group. A star marks a ρ that differs."""
    by, table = ranking.attrs["by"], exact_table(ranking)
    table["text"] = [
        f"{row.posterior:+z.2f} ({row.lower:+z.2f} to {row.upper:+z.2f}){'*' * row.differs}"
        if not row.reason
        else "undefined"
        for row in table.itertuples()
    ]
    wide = table.pivot(index="candidate", columns=by, values="text")
    wide = wide.loc[leading(ranking), ranking[by].values]
    return wide.rename_axis(columns=None).reset_index(allow_duplicates=True)


def findings(ranking: xr.Dataset) -> list[str]:
    """What differs between the groups, and where there is no ranking."""
    by, found = ranking.attrs["by"], differences(ranking)
    sentences = found[:MOST_SENTENCES] or [
        f"No candidate's ρ is shown to differ by {by} by more than {MARGIN}. A small difference, "
        "or one in a small group, would be unresolved."
    ]
    if len(found) > MOST_SENTENCES:
        sentences.append(f"{len(found) - MOST_SENTENCES} more differences are in the table.")
    if unranked := ranking[by].values[~ranking["can_rank"].values].tolist():
        sentences.append(
            f"No ranking can be given for {listing(unranked)}: whether any candidate moves with "
            "the north star there is unresolved."
        )
    return sentences
