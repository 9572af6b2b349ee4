"""The result of `plan` in sentences and tables."""

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.planning import LEVERS
from proxyrank.report.wording import percent


def lever_names(plan: xr.Dataset) -> dict[str, str]:
    return {
        "more": "as now",
        "larger": f"{plan.attrs['larger']:g} times the units",
        "quieter": f"north star's variance cut by {1 - plan.attrs['quieter']:.0%}",
    }


def findings(plan: xr.Dataset) -> list[str]:
    """How many more experiments it takes, and which lever helps most."""
    facts = plan.attrs
    if plan["can_rank"] and facts["candidates"] == 1:
        return ["This archive already shows a link, and the forecast covers no other candidate."]
    if plan["can_rank"]:
        return [
            "This archive can already rank. Taking its leader is expected to lose "
            f"{facts['loss_now']:.3f} in true-effect correlation against the best candidate.",
            _comparison(plan),
        ]
    return [
        *_needed(plan),
        _comparison(plan),
        f"The chance that no candidate is linked to {facts['north_star']!r} at all is "
        f"{percent(facts['p_no_link'])}, from {facts['no_link']:.0%} before seeing the archive.",
    ]


def forecasts(plan: xr.Dataset) -> pd.DataFrame:
    """One row for each lever and number of further experiments."""
    names = ("p_can_rank", "p_can_rank_if_linked", "expected_loss")
    parts = [
        pd.DataFrame({"lever": lever, "more": plan["more"], **{n: plan[n + end] for n in names}})
        for lever, end in LEVERS.items()
    ]
    return pd.concat(parts, ignore_index=True)


def by_lever(plan: xr.Dataset) -> pd.DataFrame:
    """What it takes to reach the target by each lever."""
    return plan.drop_dims("more").drop_vars("can_rank").to_dataframe()


def side_by_side(plan: xr.Dataset) -> pd.DataFrame:
    """The chance of a ranking under each lever, with the expected loss in brackets."""
    columns = {"more experiments": [f"{size:,}" for size in plan["more"].values]}
    for lever, name in lever_names(plan).items():
        chance, loss = (plan[n + LEVERS[lever]].values for n in ("p_can_rank", "expected_loss"))
        columns[name] = [
            percent(p) + f" ({x:.3f})" * bool(np.isfinite(x))
            for p, x in zip(chance, loss, strict=True)
        ]
    return pd.DataFrame(columns)


def _needed(plan: xr.Dataset) -> list[str]:
    facts, table = plan.attrs, by_lever(plan)
    goal = f"the chance of a ranking to {facts['target']:.0%}"
    usual, linked = table.loc["more", ["needed", "needed_if_linked"]]
    if np.isfinite(usual):
        sentences = [f"About {_more(usual)} like these would bring {goal}."]
    else:
        sentences = [
            f"No plausible number of experiments like these would bring {goal}: {facts['most']:,} "
            f"more give {percent(facts['p_at_most'])}."
        ]
        if np.isfinite(linked):
            sentences.append(f"If there is a link, about {linked:,.0f} would.")
    ways = {
        "larger": f"With {facts['larger']:g} times the units in each",
        "quieter": f"With the {lever_names(plan)['quieter']} in past and new tests",
    }
    for lever, way in ways.items():
        if np.isfinite(count := table.loc[lever, "needed"]):
            sentences.append(f"{way}, it takes {f'about {count:,.0f}' if count else 'none'}.")
    return sentences


def _comparison(plan: xr.Dataset) -> str:
    facts, table = plan.attrs, by_lever(plan)
    names, count = lever_names(plan), facts["experiments"]
    actions = {
        "more": _more(table.loc["more", "lever_more"]),
        "larger": f"{count:,} more with {names['larger']}",
        "quieter": f"{count:,} more with the {names['quieter']} (by CUPED or a cap)",
    }
    if plan["can_rank"]:
        what, figures = "the expected loss", table["lever_loss"].map("{:.3f}".format)
    else:
        what, figures = "the chance of a ranking", table["lever_p_can_rank"].map(percent)
    kinds = {
        "more": "more experiments",
        "larger": "larger experiments",
        "quieter": "a quieter north star",
    }
    best = [kinds[lever] for lever in LEVERS if figures[lever] == figures[facts["best_lever"]]]
    lead = f"The best lever is {best[0]}"
    if len(best) > 1:
        lead = "The levers help alike" if best[2:] else f"The best levers are {' and '.join(best)}"
    each = [f"{figures[lever]} after {actions[lever]}" for lever in LEVERS]
    return f"{lead}: {what} is {each[0]}, {each[1]}, and {each[2]}."


def _more(count: float) -> str:
    return f"{count:,.0f} more experiment{'' if count == 1 else 's'}"
