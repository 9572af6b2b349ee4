"""`proxyrank rank`"""

import warnings
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit, fit_options
from proxyrank.cli.outputs import OutputFile, plot_option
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
@click.option(
    "--by",
    metavar="ATTRIBUTE",
    help="Rank within each value of an attribute, such as domain, or within each period.",
)
@fit_options
@format_option
@plot_option
@click.option("--out", type=OutputFile(".nc", kind="posterior"), help="Save the posterior.")
def command(
    archive: "Archive",
    estimators: list[str],
    by: str | None,
    top: int,
    output_format: str,
    plot: str | None,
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
      proxyrank rank archive.nc --by domain --plot domains.png
      proxyrank rank archive.nc --estimator posterior --estimator ols_r
      proxyrank rank archive.nc --estimator re_rho --estimator tc_slope --format csv
    """
    from proxyrank import models
    from proxyrank.cli.ranking_output import PRINTERS, note_caveats
    from proxyrank.ranking import ESTIMATORS, POSTERIOR, rank, score
    from proxyrank.ranking.ranked import rank_scored
    from proxyrank.report import wording

    others = [name for name in dict.fromkeys(estimators) if name != POSTERIOR]
    if by is not None:
        if others or out:
            raise click.UsageError(
                "--by fits a model of its own, which has no other estimator and is not saved. "
                "Leave out --estimator and --out; --format csv gives the results."
            )
        _rank_by(archive, by, top, output_format, plot, fitting)
        return
    if plot:
        raise click.UsageError("--plot draws the groups of --by. `proxyrank report` has the rest.")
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


def _rank_by(
    archive: "Archive", by: str, top: int, output_format: str, plot: str | None, fitting: Any
) -> None:
    from proxyrank import models
    from proxyrank.cli.ranking_output import print_groups
    from proxyrank.ranking import rank

    warnings.simplefilter("ignore", models.ConvergenceWarning)  # printed with the result
    given = {name: value for name, value in fitting.items() if value is not None}
    ranking = rank(archive, by=by, top=top, **given)
    if plot:
        from proxyrank.report.plots import groups
        from proxyrank.report.plots.saving import save

        save(groups.forests(ranking), plot)
    print_groups(ranking, output_format)
