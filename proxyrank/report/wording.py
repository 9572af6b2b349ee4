"""What a ranking says, in sentences. The command line and the HTML page share them."""

import numpy as np
import xarray as xr

from proxyrank.errors import listing
from proxyrank.report.marks import mark

# The probability at which a candidate, or a group, is called the best or said to hold it.
SURE = 0.9
# How many times likelier than any rival to be best a candidate must be, to be said to lead.
CLEAR_LEAD = 1.5


def cell_text(cell: object) -> str:
    """A table's cell, as people read it."""
    if not isinstance(cell, float):
        return f"{cell}{mark(cell)}"
    if np.isnan(cell):
        return "undefined"
    return f"{cell:.3f}" if cell == 0 or 1e-3 <= abs(cell) < 1e6 else f"{cell:.2e}"


def percent(probability: float) -> str:
    """Never 0% or 100%, which finitely many draws cannot show."""
    if np.isnan(probability):
        return ""
    return "<1%" if probability < 0.005 else ">99%" if probability > 0.995 else f"{probability:.0%}"


def headline(ranking: xr.Dataset) -> str:
    star = ranking.attrs["north_star"]
    if not ranking["can_rank"]:
        return f"Cannot tell: this archive cannot rank its candidates as proxies of {star!r}."
    if ranking["score"].count() == 0:
        return f"No candidate has a score under {ranking.attrs['estimator']}."
    leader = ranking.isel(candidate=ranking["score"].argmax("candidate"))
    name = repr(leader["candidate"].item())
    if ranking["score"].count() == 1:
        return f"{name} is the only candidate that could be scored as a proxy of {star!r}."
    if "p_best" not in ranking:
        highest = ranking["candidate"].values[ranking["score"] == leader["score"]]
        return f"Highest under {ranking.attrs['estimator']}: {listing(highest, 3)}."
    if leader["p_best"] >= SURE:
        return f"{name} is very likely the best of these candidates as a proxy of {star!r}."
    rival = ranking["p_best"].to_series().drop(leader["candidate"].item()).nlargest(1)
    if leader["p_best"] < CLEAR_LEAD * rival.iloc[0]:
        return f"No clear winner as a proxy of {star!r}: {name} and {rival.index[0]!r} are close."
    return f"{name} leads as a proxy of {star!r}, but the best candidate is not settled."


def confidence(ranking: xr.Dataset) -> list[str]:
    """How sure the headline is, or why there is no winner."""
    if not ranking["can_rank"]:
        return [ranking.attrs["verdict"]]
    if "p_best" not in ranking:
        return []
    table = ranking.to_pandas().dropna(subset="score").sort_values("rank")
    leader = table.iloc[0]
    sentences = [
        f"The true-effect correlation of {leader.name!r} with the north star is "
        f"{leader['score']:z.2f} (90% interval {leader['lower']:z.2f} to {leader['upper']:z.2f})."
    ]
    if leader["lower"] <= 0:
        sentences.append("Even so, it is not established that it moves with the north star.")
    if len(table) > 1:
        sentences.append(f"Its chance of being the best is {percent(leader['p_best'])}.")
    if len(table) > 1 and leader["p_best"] < SURE:
        needed = (table["p_best"].sort_values(ascending=False).cumsum() < SURE).sum() + 1
        sentences.append(
            f"It takes {needed} of the {len(table)} candidates to be {SURE:.0%} sure of including "
            "the best."
            if needed < len(table)
            else "No candidate can be ruled out."
        )
    return sentences


def grounds(ranking: xr.Dataset, diagnosis: xr.DataTree) -> list[str]:
    """Why the ranking is as sure as it is, for a reader who is not a statistician."""
    facts, star = diagnosis.attrs, diagnosis["reliability"].to_dataset().isel(metric=0)
    share, lower, upper = (star[name].item() for name in ("estimate", "lower", "upper"))
    sentences = [
        "A good proxy's true effects rise and fall with the north star's from one experiment to "
        "the next. Shared sampling noise can imitate that, so it is allowed for."
    ]
    if lower > 0:
        sentences.append(
            f"About {share:.0%} of the north star's variation across experiments is real "
            f"(90% interval {lower:.0%} to {upper:.0%}). The rest is sampling noise."
        )
    elif lower <= 0:
        most = f"at most about {upper:.0%}" if upper > 0.01 else "little or none"
        sentences.append(
            f"The north star is noisy: {most} of its variation across experiments is real."
        )
    if facts["effective_size"] < facts["experiments"] / 4:
        sentences.append(
            "For the typical candidate a few experiments dominate, so the evidence is worth about "
            f"{facts['effective_size']:.0f} evenly weighted ones."
        )
    return [*sentences, ranking.attrs["verdict"] if ranking["can_rank"] else facts["advice"][0]]


def error_slope(ranking: xr.Dataset) -> list[str]:
    """What the model learned of the sampling-error correlation, if it learned anything."""
    if "error_slope" not in ranking:
        return []
    mean, lower, upper = (ranking[f"error_slope{end}"].item() for end in ("", "_lower", "_upper"))
    figure = (
        f"The learned slope on the sampling-error correlation is {mean:z.2f} "
        f"(90% interval {lower:z.2f} to {upper:z.2f})"
    )
    if not ranking["can_rank"]:
        return [f"{figure}. It supports no conclusion while the archive cannot rank."]
    if lower <= 0 <= upper:
        return [f"{figure}: whether shared sampling error points to good proxies is unresolved."]
    return [
        f"{figure}: here, candidates that share more sampling error with the north star tend to "
        f"be {'better' if lower > 0 else 'worse'} proxies, and the ranking uses that."
    ]


def caveats(ranking: xr.Dataset) -> list[str]:
    """The model's notes, and the candidates that point the other way."""
    sentences = list(ranking.attrs.get("notes", []))
    if ranking["can_rank"] and "upper" in ranking and (against := ranking["upper"] < 0).any():
        sentences.append(
            f"Ranked low for moving against the north star: "
            f"{listing(ranking['candidate'].values[against], 3)}. If lower is better for one, "
            "declare that when reading the data, and it may rank high."
        )
    return sentences


def undefined(ranking: xr.Dataset, beside: xr.DataArray | None = None) -> list[str]:
    """Why scores are undefined: a sentence for each reason and set of candidates."""
    reasons = {ranking.attrs["estimator"]: ranking["reason"].to_series()}
    if beside is not None:
        reasons |= dict(beside["reason"].to_pandas().iterrows())
    grouped: dict[tuple[str, str], list[str]] = {}
    for estimator, reason in reasons.items():
        for why, candidates in reason[reason != ""].groupby(reason).groups.items():
            grouped.setdefault((why, listing(candidates, 3)), []).append(estimator)
    return [
        f"No score from {', '.join(estimators)} for {candidates}: {why}."
        for (why, candidates), estimators in grouped.items()
    ]
