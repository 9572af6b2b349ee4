"""The fit that `rank`, `demo` and `report` share, and its options."""

import warnings
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.parsing import seed_option, together

if TYPE_CHECKING:
    import xarray as xr

    from proxyrank.archive import Archive

fit_options = together(
    click.option(
        "--model",
        default="auto",
        show_default=True,
        help="bivariate, pooled, joint, or auto for the richest that the archive supports.",
    ),
    click.option(
        "--top",
        type=click.IntRange(1),
        default=5,
        show_default=True,
        help="The shortlist's length.",
    ),
    seed_option,
    click.option("--draws", type=int, help="Draws per chain. Raise it if the chains disagree."),
    click.option("--target-accept", type=float, help="Raise it towards 1 if transitions diverge."),
)


def fit(archive: "Archive", **options: Any) -> "xr.DataTree":
    """`models.fit`, keeping compiled code for the next run. The caller prints failed checks."""
    from proxyrank import models

    if options.get("model") == "bivariate":  # the rest load no JAX
        models.keep_compiled_models()
    warnings.simplefilter("ignore", models.ConvergenceWarning)
    return models.fit(archive, **{name: v for name, v in options.items() if v is not None})
