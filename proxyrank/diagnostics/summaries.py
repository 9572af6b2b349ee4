"""A diagnosis as tables to read, and as one document for programs."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

# The attributes that hold sentences, and their headings.
SECTIONS = {
    "alerts": "Alerts",
    "advice": "Advice",
    "findings": "Findings",
    "not_run": "Not checked",
}


def summary(diagnosis: xr.DataTree) -> dict[str, Any]:
    """The headline figures, the advice and every table, as plain values. Undefined is NaN."""
    instrument = {"spearman": None, "reason": "it could not run"}
    instrument |= dict.fromkeys(("alignment", "verdict"), "unresolved")
    if "instrument" in diagnosis.children:
        found = diagnosis["instrument"].to_dataset().sel(scale="correlation")
        instrument = {str(name): v.item() for name, v in found.data_vars.items() if not v.dims}
    # netCDF gives back a list of one as its only item.
    lists = {
        key: np.atleast_1d(diagnosis.attrs[key]).tolist() for key in (*SECTIONS, "lower_is_better")
    }
    return {
        **diagnosis.attrs,  # type: ignore[dict-item]
        **lists,
        "can_rank": bool(diagnosis["can_rank"]),
        "advice": " ".join(lists["advice"]),
        "instrument": instrument,
        "tables": {name: table.to_dict("records") for name, table in _frames(diagnosis).items()},
    }


def tables(diagnosis: xr.DataTree) -> dict[str, pd.DataFrame]:
    """A table for each check that ran, under a title that says how to read it."""
    halves = diagnosis["held_out"].attrs["halves"] if "held_out" in diagnosis.children else ""
    return {TITLES[name].format(halves=halves): table for name, table in _frames(diagnosis).items()}


TITLES = {
    "metrics": "Reliability with its 90% interval, effective size, and the slope's standard error "
    "by bootstrap over that by formula",
    "north_star": "The true share of the north star's variance, against its floor",
    "leader": "The leader's ρ by group, where a quick test found the groups uneven",
    "definitions": "Steps over time that suggest a changed definition",
    "leverage": "The experiments of highest leverage",
    "influence": "Rankings with one experiment left out: rank correlation with the whole archive's",
    "instrument": "The cross-half instrument, with its 90% interval and its zero-effect floor",
    "subsets": "The instrument on subsets",
    "truths": "Rank correlation of obs_corr with five definitions of truth",
    "reproducibility": "Sampling covariances on two random halves of the experiments: median and "
    "5th percentile of their correlation",
    "held_out": "Held-out reward on {halves} halves and gap to ols_r, with 5th and 95th "
    "percentiles over random splits; same_sample is the contaminated positive control",
    "schemes": "Held-out reward on {halves} halves under each way of splitting",
    "blends": "The best blend with ols_r on each scheme's own splits, which flatters it",
    "zero_effects": "The median candidate's reward when all true effects are zero",
    "simulation": "Gaps to ols_r: simulated pair accuracy against held-out reward",
}


def _frames(diagnosis: xr.DataTree) -> dict[str, pd.DataFrame]:
    checks = {name: child.to_dataset() for name, child in diagnosis.children.items()}
    columns = ["spearman", "lower", "upper", "alignment", "candidates", "experiments", "undefined"]
    makers = {  # the check that a table needs, and how to make it
        "metrics": ("size", lambda _: _metrics(checks, diagnosis.attrs["experiments"])),
        "north_star": ("north_star", _frame),
        "leader": ("leader", lambda found: _frame(found) if found else None),
        "definitions": ("definitions", _definitions),
        "leverage": ("size", _leverage),
        "influence": ("influence", _influence),
        "instrument": ("instrument", lambda found: _frame(found[[*columns, "floor"]])),
        "subsets": ("subsets", lambda found: _frame(found[columns])),
        "truths": ("truths", lambda found: _frame(found.drop_dims("candidate"))),
        "reproducibility": ("reproducibility", _frame),
        "held_out": ("held_out", _held_out),
        "schemes": ("held_out", _schemes),
        "blends": ("held_out", _blends),
        "zero_effects": ("zero_effects", _zero_effects),
        "simulation": (
            "simulation",
            lambda found: _frame(found[["simulated", "error", "held_out"]]),
        ),
    }
    made = {name: make(checks[need]) for name, (need, make) in makers.items() if need in checks}
    return {name: table for name, table in made.items() if table is not None}


def _frame(data: xr.Dataset) -> pd.DataFrame:
    order = next(iter(data.data_vars.values())).dims
    return data.reset_coords(drop=True).to_dataframe(order).reset_index()


def _metrics(checks: dict[str, xr.Dataset], experiments: int) -> pd.DataFrame:
    candidates = checks["size"][["effective_size", "experiments"]].assign(
        se_ratio=checks["standard_errors"]["ratio"]
    )
    table = _frame(checks["reliability"].rename(estimate="reliability"))
    table = table.join(candidates.to_dataframe(), on="metric")
    return table.fillna({"experiments": experiments}).astype({"experiments": int})


def _definitions(changes: xr.Dataset) -> pd.DataFrame | None:
    table = _frame(changes).query("changed").drop(columns="changed")
    return table if len(table) else None


def _leverage(size: xr.Dataset) -> pd.DataFrame:
    leverage = size["leverage"].to_pandas().fillna(0)
    first = leverage.eq(leverage.max(axis=1), axis=0) & (leverage > 0)
    table = pd.DataFrame({"mean_leverage": leverage.mean(), "highest_for_candidates": first.sum()})
    return table.nlargest(5, "mean_leverage").reset_index()


def _influence(influence: xr.Dataset) -> pd.DataFrame:
    single, pair = influence.isel(left_out=slice(1, None)), influence.isel(left_out=0, drop=True)
    spearman = single["spearman"]
    table = xr.Dataset(
        {
            "lowest": spearman.fillna(2).min("left_out"),
            "without": spearman.fillna(2).idxmin("left_out"),
            "best_changes": (spearman.notnull() & ~single["same_best"]).sum("left_out"),
            "undefined": (spearman.isnull() & single["tried"]).sum("left_out"),
            "deletions": single["tried"].sum("left_out"),
            "without_top_two": pair["spearman"],
        }
    )
    return _frame(table.isel(estimator=spearman.notnull().any("left_out")))


def _held_out(comparison: xr.Dataset) -> pd.DataFrame:
    random = comparison.sel(scheme="random").drop_dims(["blended", "weight"])
    table = random.sel(reading="held out").drop_vars(["ranking_size", "splits"])
    table = table.rename(tried="splits")
    table["same_sample"] = random["reward"].sel(reading="same sample", drop=True)
    return _frame(table).sort_values("gap", ascending=False)


def _schemes(comparison: xr.Dataset) -> pd.DataFrame:
    clean = comparison.sel(reading="held out")
    return clean["reward"].T.to_pandas().rename_axis(columns=None).reset_index()


def _blends(comparison: xr.Dataset) -> pd.DataFrame:
    blend = comparison["blend"]
    best = blend.fillna(-2).idxmax("weight").where(blend.notnull().any("weight"))
    return _frame(xr.Dataset({"weight": best, "reward": blend.fillna(-2).max("weight") + 0 * best}))


def _zero_effects(null: xr.Dataset) -> pd.DataFrame:
    medians = null["reward"].to_series().groupby("reading").median().reset_index()
    return medians.assign(expected=[0.0, null["expected"].to_series().median()])
