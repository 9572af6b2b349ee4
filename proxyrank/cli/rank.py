"""`proxyrank rank`"""

from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit, fit_options
from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.parsing import names, repeated
from proxyrank.cli.printing import format_option, note
from proxyrank.cli.reading import archive_options

if TYPE_CHECKING:
    from proxyrank.archive import Archive


@click.command()
@archive_options
@repeated(
    "--estimator",
    "estimators",
    "NAME",
    names,
    "posterior (the default), bayes, or a classical one such as ols_r or re_rho. Repeat for "
    "several; the posterior, or else the first, sets the order.",
)
@fit_options
@format_option
@click.option("--out", type=OutputFile(".nc", kind="posterior"), help="Save the posterior.")
def command(
    archive: "Archive",
    estimators: list[str],
    top: int,
    output_format: str,
    out: str | None,
    **fitting: Any,
) -> None:
    """Rank the candidate proxies, and say how sure the ranking is.

    ARCHIVE is a saved archive or a table of effects. If it cannot rank its candidates, the output
    says so and gives no order.

    \b
    Examples:
      proxyrank rank archive.nc
      proxyrank rank effects.csv --north-star profit --format json --out posterior.nc
      proxyrank rank archive.nc --estimator posterior --estimator ols_r
      proxyrank rank archive.nc --estimator re_rho --estimator tc_slope --format csv
    """
    from proxyrank import models
    from proxyrank.cli.ranking_output import PRINTERS, note_caveats
    from proxyrank.ranking import ESTIMATORS, POSTERIOR, rank, score
    from proxyrank.ranking.ranked import rank_scored
    from proxyrank.report import wording

    others = [name for name in dict.fromkeys(estimators) if name != POSTERIOR]
    beside = score(archive, others) if others else None
    if beside is None or POSTERIOR in estimators or out or fitting["model"] != "auto":
        posterior = fit(archive, **fitting)
        if out:
            models.save_posterior(posterior, out)
        ranking = rank(posterior, top=top)
    else:
        ranking = rank_scored(archive, beside.isel(estimator=0, drop=True), others[0])

    PRINTERS[output_format](ranking, beside)
    for sentence in wording.undefined(ranking, beside):
        note(sentence)
    if archive.level == "variances" and any(ESTIMATORS[name].needs_covariance for name in others):
        note("Supply one with --borrow-correlation, or try several with `proxyrank sweep`.")
    note_caveats(ranking)
