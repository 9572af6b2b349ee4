"""The ranking of the first screen, under the rule's composite."""

from typing import NamedTuple

import numpy as np

from proxyrank.report import tables, wording
from proxyrank.report.answer import Action, action_for
from proxyrank.report.case import Case


class Row(NamedTuple):
    """NaN marks a figure that does not apply."""

    name: str
    rank: float
    rho: float
    lower: float
    upper: float
    sensitivity: float
    quality: float
    p_best: float


def standing(case: Case) -> list[str]:
    """Which candidate leads, which others could be the best, and why the rule is not the leader."""
    sentences = [wording.headline(case.ranking), *wording.contenders(case.ranking)]
    recommended = action_for(case) in (Action.USE, Action.UNTESTED)
    if recommended and _on_one_scale(case) and case.ranking["can_rank"]:
        leader = case.beside["quality"].sel(end="mean", candidate=case.leaders[0])
        if case.beside["proxy_quality"].sel(end="mean").round(2) > leader.round(2):
            sentences.append(
                "The order leaves noise out. A launch rests on one noisy test, and there the rule "
                "does better."
            )
    return sentences


def candidates(case: Case) -> list[Row]:
    """The first `top` candidates; none if the archive cannot rank them."""
    table = tables.exact_table(case.ranking, case.scores).dropna(subset="rank").head(case.top)
    table["quality"] = np.nan
    if _on_one_scale(case):
        table["quality"] = table["candidate"].map(case.beside["quality"][0].to_series())
    columns = ["rank", "posterior", "lower", "upper", "share_significant", "quality", "p_best"]
    return [Row(*row) for row in table[["candidate", *columns]].itertuples(index=False)]


def composite(case: Case) -> Row | None:
    """The rule's own row, unless it is one of the candidates."""
    if not (case.rule and _on_one_scale(case) and len(case.rule.formula) > 1):
        return None
    found = case.beside
    rho, lower, upper = found["proxy_rho"].values
    figures = found["proxy_sensitivity"].item(), found["proxy_quality"][0].item()
    return Row("The rule's composite", np.nan, rho, lower, upper, *figures, np.nan)


def _on_one_scale(case: Case) -> bool:
    """A rule that fails somewhere is judged on fewer tests than the ranking is."""
    return case.rule is not None and not case.rule.fails_in(case.archive).any()
