"""`proxyrank simulate`"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.printing import format_option, note, print_frame
from proxyrank.cli.reading import names, optional_archive_options

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import xarray as xr

    from proxyrank.archive import Archive
    from proxyrank.sim import World

ESTIMATORS = "ols_r,deming_slope,deming_cov_slope,tc_slope,pda,tc_rho,re_rho,obs_corr,bayes"


def _numbers(kind: type) -> Callable[..., list[Any]]:
    """A callback for an option that lists numbers."""
    convert = click.types.convert_type(kind)
    return lambda ctx, option, given: [convert(n, option, ctx) for n in names(ctx, option, given)]


@click.command()
@optional_archive_options
@click.option("--preset", type=click.Choice(["paper", "bibaut"]), help="In place of an ARCHIVE.")
@click.option(
    "--arm",
    "arms",
    multiple=True,
    type=click.Choice(["random_effects", "total_covariance"]),
    help="How to calibrate to the ARCHIVE. Repeat for both.  [default: random_effects]",
)
@click.option("--alignment", type=float, help="Set the rank alignment of ρ with the shared error.")
@click.option(
    "--sizes",
    multiple=True,
    callback=_numbers(int),
    metavar="K,K",
    help="Numbers of experiments.  [default: 20 to 1000, and the archive's own]",
)
@click.option(
    "--reliabilities",
    multiple=True,
    callback=_numbers(float),
    metavar="R,R",
    help="North-star reliabilities.  [default: 0.1 to 0.95, and the archive's own]",
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    callback=names,
    metavar="A,B",
    help="Estimators, or models to fit by NUTS, to set against ols_r.  "
    "[default: the paper's, and bayes]",
)
@click.option("--ablation", is_flag=True, help="Also run with no sampling-error covariance.")
@click.option(
    "--replicates",
    type=click.IntRange(5),
    default=100,
    show_default=True,
    help="Simulated archives at each size and reliability.",
)
@click.option("--seed", default=0, show_default=True, help="Fixes every simulated archive.")
@click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one for each core]")
@click.option("--out", metavar="STUDY.nc", help="Keep the study here. The same command resumes it.")
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    help="Draw the crossover map and the other figures into this folder.",
)
@format_option
def command(
    archive: "Archive | None",
    preset: str | None,
    arms: tuple[str, ...],
    alignment: float | None,
    workers: int | None,
    out: str | None,
    plots: Path | None,
    output_format: str,
    **design: Any,
) -> None:
    """Find which estimator ranks best on simulated archives like yours.

    \b
    Examples:
      proxyrank simulate archive.nc --out study.nc --plots figures
      proxyrank simulate effects.csv --north-star profit --sizes 50,200 --format csv
      proxyrank simulate --preset paper --reliabilities 0.104 --ablation
      proxyrank simulate archive.nc --estimator bayes,joint --sizes 100 --replicates 10
    """
    from proxyrank import sim
    from proxyrank.scoring import BASELINE

    worlds = _worlds(archive, preset, arms)
    audits = {arm: sim.audit(archive, w) for arm, w in worlds.items()} if archive else {}
    if alignment is not None:
        worlds = {arm: world.with_alignment(alignment) for arm, world in worlds.items()}
    for arm, world in worlds.items():
        note(
            f"{arm}: {world.size} experiments, {len(world.candidates)} candidates, north-star "
            f"reliability {world.reliability:.3f}, rank alignment {world.alignment:.2f}."
        )
        for sentence in world.notes:
            note(f"  Note: {sentence}.")
        if arm in audits and (misfit := audits[arm]["misfit"]).any():
            statistics = ", ".join(misfit["statistic"].values[misfit.values])
            note(f"  Note: the simulated archives differ from this one in {statistics}.")

    sizes, reliabilities = sim.grid_around(*worlds.values())
    estimators = design["estimators"] or ESTIMATORS.split(",")
    design["estimators"] = list(dict.fromkeys([BASELINE, *estimators]))
    design["sizes"] = design["sizes"] or sizes
    design["reliabilities"] = design["reliabilities"] or reliabilities
    planned = sim.Study(worlds, **design)
    if plots:
        _make_folder(plots)
    with _executor(workers) as executor:
        study = planned.run(executor=executor, path=out)

    if output_format == "table":
        for arm, world in worlds.items():
            _print_tables(study.sel(arm=arm), world, audits.get(arm))
    else:
        print_frame(sim.summary(study), output_format)
    if plots:
        for arm, world in worlds.items():
            _draw(study.sel(arm=arm), world, audits.get(arm), plots)
        note(f"Drew the figures in {plots}.")


def _worlds(
    archive: "Archive | None", preset: str | None, arms: tuple[str, ...]
) -> dict[str, "World"]:
    from proxyrank import sim

    if (archive is None) == (preset is None):
        raise click.UsageError("Give either an ARCHIVE or a --preset.")
    if archive is not None:
        return {arm: sim.calibrate(archive, arm) for arm in arms or ["random_effects"]}
    if arms:
        raise click.UsageError("--arm says how to calibrate to an ARCHIVE. A preset needs none.")
    return {"paper": sim.paper_world()} if preset == "paper" else {"bibaut": sim.bibaut_world()}


def _executor(workers: int | None) -> "AbstractContextManager[Executor | None]":
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    if workers == 1:
        return nullcontext()
    # JAX's threads do not survive a fork.
    return ProcessPoolExecutor(workers, get_context("spawn"), _start_worker)


def _start_worker() -> None:
    import signal

    from threadpoolctl import threadpool_limits

    import proxyrank.sim.cells  # noqa: F401  # loads the libraries whose threads are to be limited

    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent saves the study, then stops them


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.BadParameter(f"{folder}: {error.strerror}", param_hint="--plots") from error


def _nearest(study: "xr.Dataset", world: "World") -> "xr.Dataset":
    return study.sel(size=world.size, reliability=world.reliability, method="nearest")


def _measured(study: "xr.Dataset") -> "xr.Dataset":
    return study.isel(error_covariance=0, missing_dims="ignore")


def _print_tables(study: "xr.Dataset", world: "World", audit: "xr.Dataset | None") -> None:
    from proxyrank import sim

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


def _draw(study: "xr.Dataset", world: "World", audit: "xr.Dataset | None", folder: Path) -> None:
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
