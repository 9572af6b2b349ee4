"""`proxyrank sweep`"""

from typing import TYPE_CHECKING

import click

from proxyrank.cli.parsing import numbers, repeated
from proxyrank.cli.printing import format_option, note, print_frame
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@archive_options
@click.option("--estimator", default="re_rho", show_default=True, help="A corrected estimator.")
@repeated(
    "--correlations",
    "correlations",
    "R,R",
    numbers(click.FLOAT),
    "The sampling-error correlations to assume.  [default: -0.9 to 0.9]",
)
@format_option
def command(
    archive: "Archive", estimator: str, correlations: list[float], output_format: str
) -> None:
    """Show how the ranking depends on an unknown covariance.

    ARCHIVE is a saved archive or a table of effects that has variances only.

    \b
    Examples:
      proxyrank sweep effects.csv --north-star profit
      proxyrank sweep effects.csv --north-star profit --correlations 0,0.4,0.8
    """
    from proxyrank.ranking.sweeps import CORRELATIONS, sweep

    swept = sweep(archive, estimator, correlations or CORRELATIONS)
    table = swept["score"].T.to_pandas().rename(columns="r = {:g}".format)
    table = table.assign(best_rank=swept["best_rank"], worst_rank=swept["worst_rank"])
    table = table.sort_values(["best_rank", "worst_rank"]).reset_index()
    print_frame(table, output_format, f"{estimator} at each assumed sampling-error correlation r")
    for reason in sorted(set(swept["reason"].values.ravel()) - {""}):
        note(f"Undefined where {reason}.")
    note(
        "best_rank and worst_rank let each candidate have its own r among these. They leave out "
        "sampling noise: for that, run `rank --borrow-correlation`."
    )
