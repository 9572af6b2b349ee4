"""`proxyrank summarize`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.parsing import assignments, names, repeated, split
from proxyrank.cli.printing import formats_option, note, print_json, print_line
from proxyrank.cli.reading import lower_is_better_option, note_exclusions, relative_option
from proxyrank.errors import listing


def _named(texts: Iterable[str]) -> list[str]:
    """NAME=VALUE, where a value without a name is its own."""
    return [text if "=" in text else f"{text}={text}" for text in texts]


def _ratios(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict:
    quotients = assignments(ctx, option, _named(given))
    return {name: [part.strip() for part in text.split("/")] for name, text in quotients.items()}


def _quantiles(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict:
    return {
        name: [click.FLOAT(part, option, ctx) for part in text.split(",")]
        for name, text in assignments(ctx, option, given).items()
    }


def _attributes(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict | None:
    return assignments(ctx, option, _named(split(given))) if given else None


def _allocation(ctx: click.Context, option: click.Parameter, given: str | None) -> Any:
    if given in (None, "equal"):
        return given
    if "=" not in given or Path(given).is_file():
        from proxyrank.io.units.allocation import read_allocation

        return read_allocation(given)
    shares = assignments(ctx, option, split([given]))
    return {arm: click.FLOAT(share, option, ctx) for arm, share in shares.items()}


def _label(flag: str, default: str, metavar: str, text: str) -> Any:
    return click.option(flag, metavar=metavar, help=f"{text}  [default: {default}]")


@click.command()
@click.argument("units", nargs=-1, required=True)
@_label("--experiment", "experiment", "COLUMN", "Names the experiment.")
@_label("--arm", "arm", "COLUMN", "Names the arm.")
@_label("--control", "control", "ARM", "The control arm's label.")
@click.option("--north-star", metavar="METRIC", help="What the others should track.")
@click.option(
    "--like",
    metavar="PROXY|ARCHIVE",
    help="Make the metrics as that file's were made. The rows may lack its north star.",
)
@click.option("--new", is_flag=True, help="New tests for `predict`, which may lack that metric.")
@click.option("--out", required=True, type=OutputFile(".nc", kind="archive"), help="The archive.")
@click.option("--unit", metavar="COLUMN", help="Unit ids. Without them, each row is a unit.")
@click.option("--cluster", metavar="COLUMN", help="What was randomised, if it has several rows.")
@repeated(
    "--strata",
    "strata",
    "A,B",
    names,
    "Compare arms within these columns' values, as when the split changed.",
)
@repeated(
    "--metrics",
    "metrics",
    "A,B",
    names,
    "The candidates; by default all numeric columns except ids.",
)
@repeated("--ratio", "ratios", "NAME=A/B", _ratios, "Add a ratio of two columns' sums.")
@repeated("--covariate", "covariates", "METRIC=COLUMN", assignments, "Adjust a metric by CUPED.")
@repeated("--winsorize", "winsorize", "COLUMN=[Q,]Q", _quantiles, "Cap a column at quantiles.")
@repeated("--blank-as-zero", "blank_as_zero", "A,B", names, "Columns in which a blank means 0.")
@repeated(
    "--blank-as-missing",
    "blank_as_missing",
    "A,B|all",
    names,
    "Metrics to keep even where their share of blanks differs between arms.",
)
@relative_option
@lower_is_better_option
@repeated(
    "--attribute",
    "attributes",
    "[NAME=]COLUMN",
    _attributes,
    "Carry a column that describes experiments; by default date and domain.",
)
@click.option(
    "--allocation",
    metavar="equal|ARM=SHARE,…|FILE",
    callback=_allocation,
    help="The planned split, for the sample-ratio check. A file has experiment, arm and share.",
)
@click.option(
    "--max-effect",
    type=float,
    metavar="SD",
    help="Leave out effects above so many control standard deviations, such as 0.1.",
)
@click.option("--min-units", type=int, help="The smallest arm to keep.  [default: 4]")
@click.option("--folds", type=int, help="Disjoint folds, for the diagnostics.  [default: 2]")
@click.option("--salt", help="Any other text gives other folds.")
@formats_option("table", "json")
def command(
    units: tuple[str, ...],
    out: str,
    metrics: list[str],
    new: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Turn unit-level rows into an archive.

    UNITS are CSV, Parquet or xlsx files, patterns or folders, or a warehouse's table of moments.

    \b
    Examples:
      proxyrank summarize units.csv --experiment test --arm group --control A \\
          --north-star profit --unit customer --out archive.nc
      proxyrank summarize warehouse/ --north-star profit --unit customer \\
          --ratio orders/visits --covariate profit=profit_before \\
          --winsorize profit=0.01,0.99 --allocation equal --out archive.nc
      proxyrank summarize running.csv --like proxy.json --out new.nc
    """
    from proxyrank import io

    if not options["north_star"] and not options["like"]:
        raise click.UsageError("Name the metric to track with --north-star, or give --like.")
    source = units[0] if len(units) == 1 else units
    archive = io.summarize(source, metrics=metrics or None, need_north_star=not new, **options)
    archive.save(out)
    note_exclusions(archive)
    for finding in archive.settings["integrity"]:
        note(finding)
    if output_format == "json":
        lines = [line._asdict() | {"cause": line.cause.name.lower()} for line in archive.ledger]
        saved = {"path": out, "experiments": archive.experiments, "north_star": archive.north_star}
        made = {"settings": archive.settings.to_json(), "exclusions": lines}
        print_json(saved | {"candidates": archive.candidates} | made)
        return
    print_line(
        f"Saved {out}: {len(archive.experiments)} comparisons, north star {archive.north_star!r}, "
        f"{len(archive.candidates)} candidates ({listing(archive.candidates)})."
    )
