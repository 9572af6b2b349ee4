"""One arm of a simulation study, as tables and figures. `simulate` loads this when it runs."""

from pathlib import Path

import xarray as xr

from proxyrank import sim
from proxyrank.cli.printing import print_frame
from proxyrank.sim import World


def print_tables(study: xr.Dataset, world: World, audit: xr.Dataset | None) -> None:
    arm, here = study["arm"].item(), _nearest(study, world)
    place = f"{here['size'].item()} experiments and reliability {here['reliability'].item():g}"
    if audit is not None:
        table = audit[["departure", "spread", "inside"]].to_dataframe().reset_index()
        table.columns = ["statistic", "mean z", "spread of z", "share inside the 90% band"]
        title = f"{arm}: audit against the archive"
        print_frame(table, "table", title)

    losses = sim.summary(_measured(here)).sort_values("pair_accuracy", ascending=False)
    losses["95% interval"] = losses.apply("{0.gap_lower:+.3f} to {0.gap_upper:+.3f}".format, axis=1)
    losses["ceiling"] = losses["ceiling"].map("{:.3f}".format).replace("nan", "not known")
    shown = ["pair_accuracy", "gap", "95% interval", "top_regret", "top_recovery", "ceiling"]
    print_frame(losses[["estimator", *shown]], "table", f"{arm}: simulated at {place}")

    crossing = sim.crossover(_measured(study))
    first = crossing["first_size"].drop_sel(estimator=crossing.attrs["baseline"]).T.to_pandas()
    table = first.map("{:.0f}".format).replace("nan", "none").reset_index()
    print_frame(table, "table", f"{arm}: first size ahead of ols_r, by north-star reliability")
    if "error_covariance" in study.dims:
        table = sim.ablation(here).reset_coords(drop=True).to_dataframe().reset_index()
        print_frame(
            table, "table", f"{arm}: pair accuracy by sampling-error covariance, at {place}"
        )


def draw(study: xr.Dataset, world: World, audit: xr.Dataset | None, folder: Path) -> None:
    from proxyrank.report.plots import simulation
    from proxyrank.report.plots.saving import save

    here = _nearest(study, world)
    curves = _measured(study).sel(reliability=here["reliability"].item())
    figures = {
        "accuracy": simulation.accuracy_by_size(curves, here["size"].item()),
        "displacement": simulation.displacement(_measured(here)),
    }
    if study.sizes["estimator"] > 1:
        figures["crossover"] = simulation.crossover_map(_measured(study), world)
    if "error_covariance" in study.dims:
        figures["ablation"] = simulation.ablation(here)
    if audit is not None:
        figures["audit"] = simulation.audit(audit)
    for name, picture in figures.items():
        save(picture, folder / f"{study['arm'].item()}_{name}.png")


def _nearest(study: xr.Dataset, world: World) -> xr.Dataset:
    return study.sel(size=world.size, reliability=world.reliability, method="nearest")


def _measured(study: xr.Dataset) -> xr.Dataset:
    return study.isel(error_covariance=0, missing_dims="ignore")
