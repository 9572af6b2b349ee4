"""What a ranking says, in sentences. The command line and the HTML page share them."""

import numpy as np
import xarray as xr

from proxyrank.errors import listing
from proxyrank.report.marks import mark

# The probability at which a candidate, or a group, is called the best or said to hold it.
SURE = 0.9
# How many times likelier than any rival to be best a candidate must be, to be said to lead.
CLEAR_LEAD = 1.5
MOST_CONTENDERS = 15

PLAN = "For what more experiments would bring, run `proxyrank plan ARCHIVE`."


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
    return (
        "<1%" if probability <= 0.005 else ">99%" if probability >= 0.995 else f"{probability:.0%}"
    )


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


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
        return [ranking.attrs["verdict"], PLAN]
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
    return sentences if is_settled(ranking) else [*sentences, *contenders(ranking), PLAN]


def contenders(ranking: xr.Dataset) -> list[str]:
    """Which candidates could be the best, if that is not settled."""
    if is_settled(ranking) or not ranking["can_rank"]:
        return []
    chances = ranking["p_best"].to_series().dropna().sort_values(ascending=False, kind="stable")
    needed = (chances.cumsum() < SURE).sum() + 1
    if needed >= len(chances):
        return ["No candidate can be ruled out."]
    return [
        f"It takes {needed} of the {len(chances)} candidates to be {SURE:.0%} sure of including "
        f"the best: {listing(chances.index[:needed], MOST_CONTENDERS)}."
    ]


def is_settled(ranking: xr.Dataset) -> bool:
    """Whether a posterior's ranking has a clear winner."""
    return bool(ranking["can_rank"] and ranking["p_best"].max() >= SURE)


def north_star_noise(diagnosis: xr.DataTree) -> list[str]:
    star = diagnosis["reliability"].to_dataset().isel(metric=0)
    share, lower, upper = (star[name].item() for name in ("estimate", "lower", "upper"))
    if lower > 0:
        return [
            f"About {share:.0%} of the north star's variation across tests is real "
            f"(90% sure: {percent(lower)} to {percent(upper)}). The rest is noise."
        ]
    if lower <= 0:
        most = f"at most about {upper:.0%}" if upper > 0.01 else "little or none"
        return [f"The north star is noisy: {most} of its variation across tests is real."]
    return []


def grounds(ranking: xr.Dataset, diagnosis: xr.DataTree) -> list[str]:
    """Why the ranking is as sure as it is, for a reader who is not a statistician."""
    facts = diagnosis.attrs
    sentences = [
        "A good proxy's true effects rise and fall with the north star's from one test to the "
        "next. Shared sampling noise can imitate that, so it is allowed for.",
        *north_star_noise(diagnosis),
    ]
    if facts["effective_size"] < facts["experiments"] / 4:
        sentences.append(
            "For the typical candidate a few experiments dominate, so the evidence is worth about "
            f"{facts['effective_size']:.0f} evenly weighted ones."
        )
    return [*sentences, ranking.attrs["verdict"]]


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
    return [*ranking.attrs.get("notes", []), *opposed(ranking)]


def opposed(ranking: xr.Dataset) -> list[str]:
    if not (ranking["can_rank"] and "upper" in ranking and (ranking["upper"] < 0).any()):
        return []
    return [
        "Ranked low for moving against the north star: "
        f"{listing(ranking['candidate'].values[ranking['upper'] < 0], 3)}. If lower is better for "
        "one, declare that when reading the data, and it may rank high."
    ]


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
