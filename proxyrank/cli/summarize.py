"""proxyrank summarize"""

from pathlib import Path
from typing import Any

import click

from proxyrank.cli.printing import note
from proxyrank.cli.reading import (
    assignments,
    lower_is_better_option,
    names,
    note_exclusions,
    relative_option,
)


def _ratios(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict:
    """Parse NAME=A/B. Without a name, the ratio is called A/B."""
    named = tuple(text if "=" in text else f"{text}={text}" for text in given)
    quotients = assignments(ctx, option, named)
    return {name: [part.strip() for part in text.split("/")] for name, text in quotients.items()}


def _quantiles(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict:
    return {
        name: [click.FLOAT(part, option, ctx) for part in text.split(",")]
        for name, text in assignments(ctx, option, given).items()
    }


def _attributes(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict | None:
    named = tuple(text if "=" in text else f"{text}={text}" for text in names(ctx, option, given))
    return assignments(ctx, option, named) if given else None


def _allocation(ctx: click.Context, option: click.Parameter, given: str | None) -> Any:
    if given in (None, "equal"):
        return given
    if "=" not in given or Path(given).is_file():
        from proxyrank.io.units.integrity import read_allocation

        return read_allocation(given)
    shares = assignments(ctx, option, tuple(names(ctx, option, (given,))))
    return {arm: click.FLOAT(share, option, ctx) for arm, share in shares.items()}


def _repeated(flag: str, name: str, metavar: str, callback: Any, text: str) -> Any:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=callback, help=text)


@click.command()
@click.argument("units", nargs=-1, required=True)
@click.option("--experiment", default="experiment", metavar="COLUMN", help="Names the experiment.")
@click.option("--arm", default="arm", metavar="COLUMN", help="Names the arm.")
@click.option("--control", default="control", metavar="ARM", help="The control arm's label.")
@click.option("--north-star", required=True, metavar="METRIC", help="What the others should track.")
@click.option("--out", required=True, metavar="FILE.nc", help="Where to save the archive.")
@click.option("--unit", metavar="COLUMN", help="Unit ids. Without them, each row is a unit.")
@click.option("--cluster", metavar="COLUMN", help="What was randomised, if it has several rows.")
@_repeated("--metrics", "metrics", "A,B", names, "The candidates; by default all numeric columns.")
@_repeated("--ratio", "ratios", "NAME=A/B", _ratios, "Add a ratio of two columns' sums.")
@_repeated("--covariate", "covariates", "METRIC=COLUMN", assignments, "Adjust a metric by CUPED.")
@_repeated("--winsorize", "winsorize", "COLUMN=[Q,]Q", _quantiles, "Cap a column at quantiles.")
@relative_option
@lower_is_better_option
@_repeated(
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
@click.option("--min-units", default=4, show_default=True, help="The smallest arm to keep.")
@click.option("--folds", default=2, show_default=True, help="Disjoint folds, for the diagnostics.")
@click.option("--salt", default="", help="Any other text gives other folds.")
def command(units: tuple[str, ...], out: str, metrics: list[str], **options: Any) -> None:
    """Turn unit-level rows into an archive.

    UNITS are CSV, Parquet or xlsx files, patterns or folders, or a warehouse's table of moments.

    \b
    Examples:
      proxyrank summarize units.csv --experiment test --arm group --control A \\
          --north-star profit --unit customer --out archive.nc
      proxyrank summarize warehouse/ --north-star profit --unit customer \\
          --ratio orders/visits --covariate profit=profit_before \\
          --winsorize profit=0.01,0.99 --allocation equal --out archive.nc
    """
    from proxyrank import io
    from proxyrank.errors import listing

    if Path(out).suffix.lower() != ".nc" or not Path(out).parent.is_dir():
        raise click.BadParameter(
            "give a name ending in .nc, in a folder that exists", param_hint="--out"
        )
    archive = io.summarize(
        units[0] if len(units) == 1 else units, metrics=metrics or None, **options
    )
    archive.save(out)
    note_exclusions(archive)
    for finding in archive.settings["integrity"]:
        note(finding)
    click.echo(
        f"Saved {out}: {len(archive.experiments)} comparisons, north star {archive.north_star!r}, "
        f"{len(archive.candidates)} candidates ({listing(archive.candidates)})."
    )
