"""`proxyrank simulate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.parsing import names, numbers, repeated, seed_option
from proxyrank.cli.printing import format_option, note, print_frame
from proxyrank.cli.reading import optional_archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive
    from proxyrank.sim import World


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
@repeated(
    "--sizes",
    "sizes",
    "K,K",
    numbers(click.INT),
    "Numbers of experiments.  [default: 20 to 1000, and the archive's own]",
)
@repeated(
    "--reliabilities",
    "reliabilities",
    "R,R",
    numbers(click.FLOAT),
    "North-star reliabilities.  [default: 0.1 to 0.95, and the archive's own]",
)
@repeated(
    "--estimator",
    "estimators",
    "A,B",
    names,
    "Estimators, or models to fit by NUTS, to set against ols_r.  [default: every estimator]",
)
@click.option("--ablation", is_flag=True, help="Also run with no sampling-error covariance.")
@click.option(
    "--replicates",
    type=click.IntRange(5),
    default=100,
    show_default=True,
    help="Simulated archives at each size and reliability.",
)
@seed_option
@click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one for each core]")
@click.option(
    "--out",
    type=OutputFile(".nc", kind="study"),
    help="Keep the study here. The same command resumes it.",
)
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
    """Find the best estimator on simulated archives like yours.

    ARCHIVE is a saved archive or a table of effects.

    \b
    Examples:
      proxyrank simulate archive.nc --out study.nc --plots figures
      proxyrank simulate effects.csv --north-star profit --sizes 50,200 --format csv
      proxyrank simulate --preset paper --reliabilities 0.104 --ablation
      proxyrank simulate archive.nc --estimator bayes,joint --sizes 100 --replicates 10
    """
    from proxyrank import sim
    from proxyrank.cli import study_output
    from proxyrank.cli.workers import executor
    from proxyrank.ranking import BASELINE, ESTIMATORS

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
    estimators = design["estimators"] or ESTIMATORS
    design["estimators"] = list(dict.fromkeys([BASELINE, *estimators]))
    design["sizes"] = design["sizes"] or sizes
    design["reliabilities"] = design["reliabilities"] or reliabilities
    planned = sim.Study(worlds, **design)
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    with executor(workers) as pool:
        study = planned.run(executor=pool, path=out)

    if output_format == "table":
        for arm, world in worlds.items():
            study_output.print_tables(study.sel(arm=arm), world, audits.get(arm))
    else:
        print_frame(sim.summary(study), output_format)
    if plots:
        for arm, world in worlds.items():
            study_output.draw(study.sel(arm=arm), world, audits.get(arm), plots)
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
