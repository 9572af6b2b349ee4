"""`proxyrank variance`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.outputs import OutputFile, plot_option
from proxyrank.cli.parsing import assignments, repeated, seed_option
from proxyrank.cli.printing import format_option, note, print_frame, print_json

if TYPE_CHECKING:
    import xarray as xr

    from proxyrank.variance import Design

FIELDS = ["estimate", "floor", "resolved", "at_most", "before_subtraction"]


@click.command()
@click.argument("file", required=False)
@click.option(
    "--items",
    type=click.Choice(["fresh", "shared"]),
    help="For counts: did every cell draw its own items, or did a construction's seeds share them?",
)
@click.option("--draws", default=2000, show_default=True, help="Simulated grids behind a floor.")
@seed_option
@plot_option
@click.option("--confirm", metavar="DESIGN", help="Refuse any cell that informed this design.")
@repeated(
    "--target",
    "targets",
    "COMPONENT=VARIANCE",
    assignments,
    "Plan a grid that resolves a component this small. FILE, if given, is the pilot.",
)
@click.option("--probability", default=0.8, show_default=True, help="How sure a plan must be.")
@click.option("--cell-items", type=int, help="Items in a planned cell. None means a score.")
@click.option("--rate", type=float, help="The expected rate, for a plan with no pilot. [0.5]")
@click.option("--max-runs", default=2500, show_default=True, help="A plan's budget.")
@click.option("--out", type=OutputFile(".json", kind="design"), help="Save the plan.")
@format_option
def command(
    file: str | None,
    items: Any,
    draws: int,
    seed: int,
    plot: str | None,
    confirm: str | None,
    targets: dict[str, str],
    probability: float,
    cell_items: int | None,
    rate: float | None,
    max_runs: int,
    out: str | None,
    output_format: str,
) -> None:
    """Separate a rate's sources of variance, or plan their study.

    FILE has a row per run: construction, seed, replicate, and then successes and items, or a
    continuous score. Or it has a row per item, with item and success.

    \b
    Examples:
      proxyrank variance runs.csv --items fresh --plot components.png
      proxyrank variance pilot.csv --items fresh --target sampling=0.0004 --out design.json
      proxyrank variance --target construction=0.001 --cell-items 200 --format csv
      proxyrank variance runs.csv --confirm design.json
    """
    from proxyrank import variance

    if not file and (not targets or plot or confirm or items == "shared"):
        raise click.UsageError("Give a FILE of runs. Only a --target for fresh items needs none.")
    if (out or cell_items) and not targets:
        raise click.UsageError("--out and --cell-items belong to a plan. Add a --target.")
    if file and rate is not None:
        raise click.UsageError("FILE shows its own rate. Leave out --rate.")
    result = None
    if file and confirm:
        design = variance.Design.load(confirm)
        result = variance.confirm(file, design, items=items, draws=draws, seed=seed)
    elif file:
        result = variance.decompose(file, items=items, draws=draws, seed=seed)
    if result is not None and plot:
        from proxyrank.report.plots.saving import save
        from proxyrank.report.plots.variance import components_against_floors

        save(components_against_floors(result), plot)
    if result is not None and not targets:
        _print_components(result, output_format)
        return
    design = variance.plan(
        {name: click.FLOAT(size) for name, size in targets.items()},
        probability=probability,
        pilot=result,
        truth=None if rate is None else variance.Truth(rate),
        items=cell_items,
        max_runs=max_runs,
    )
    if out:
        design.save(out)
    _print_design(design, output_format)


def _print_components(result: "xr.Dataset", output_format: str) -> None:
    from proxyrank.variance.floor import resolution

    table = result[FIELDS].to_dataframe()
    table["resolution"] = list(map(resolution, table["estimate"], table["floor"]))
    if output_format == "json":
        extras = {"counting_noise": float(result["counting_noise"]), "notes": result.attrs["notes"]}
        print_json(table.to_dict("index") | extras)
        return
    if output_format == "table":
        bounded = ["at_most"] if (table["at_most"] > table["estimate"]).any() else []
        table = table[["estimate", *bounded, "floor"]].map(_variance)
        table["resolution"] = ["resolved" if r else "unresolved" for r in result["resolved"].values]
    print_frame(table.reset_index(), output_format)
    if not result["resolved"].all():
        note("Unresolved means not above what this grid gives by chance. It does not mean absent.")
    for text in result.attrs["notes"]:
        note(text)


def _variance(value: float) -> str:
    return f"{value:.3g}".replace("nan", "undefined")


def _print_design(design: "Design", output_format: str) -> None:
    import pandas as pd

    size = {
        "constructions": len(design.constructions),
        "seeds": len(design.seeds),
        "repeats": design.repeats,
        "runs": len(design.schedule),
        "probability": design.power(),
    }
    if output_format == "json":
        print_json(size | {"items": design.items, "schedule": design.schedule.to_dict("records")})
    elif output_format == "csv":
        print_frame(design.schedule, "csv")
    else:
        print_frame(pd.DataFrame([size]), "table")
        note("Add --format csv for the list of runs to make.")
