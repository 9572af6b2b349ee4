"""`proxyrank rank`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from proxyrank.cli.fitting import fit, fit_options, note_caveats, output_file, print_ranking
from proxyrank.cli.printing import format_option, note, print_frame, print_json
from proxyrank.cli.reading import archive_options, names

if TYPE_CHECKING:
    import xarray as xr

    from proxyrank.archive import Archive


@click.command()
@archive_options
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    callback=names,
    metavar="NAME",
    help="posterior (the default), bayes, or a classical one such as ols_r or re_rho. Repeat for "
    "several; the posterior, or else the first, sets the order.",
)
@fit_options
@format_option
@click.option("--out", metavar="FILE.nc", callback=output_file(".nc"), help="Save the posterior.")
def command(
    archive: "Archive",
    estimators: list[str],
    top: int,
    output_format: str,
    out: str | None,
    **fitting: Any,
) -> None:
    """Rank the candidates as proxies of the north star, and say how sure the ranking is.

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
    from proxyrank.report import tables, wording
    from proxyrank.scoring import POSTERIOR, rank, score

    source = click.get_current_context().params["archive"]
    if out and Path(out).resolve() == Path(source).resolve():
        raise click.BadParameter("that is the archive. Give another name.", param_hint="--out")
    others = [name for name in dict.fromkeys(estimators) if name != POSTERIOR]
    beside = score(archive, others) if others else None
    if not others or POSTERIOR in estimators or out or fitting["model"] != "auto":
        posterior = fit(archive, **fitting)
        if out:
            models.save_posterior(posterior, out)
        ranking = rank(posterior, top=top)
    else:
        ranking = rank(archive, others[0])

    if output_format == "table":
        print_ranking(ranking, beside, None)
    elif output_format == "json":
        print_json(_document(ranking, beside))
    else:
        can_rank = ranking["can_rank"].item()
        print_frame(tables.exact_table(ranking, beside).assign(can_rank=can_rank), "csv")
        conclusion = [wording.headline(ranking), *wording.confidence(ranking)]
        note(" ".join([*conclusion, *wording.error_slope(ranking)]))
    for sentence in wording.undefined(ranking, beside):
        note(sentence)
    note_caveats(ranking)


def _document(ranking: "xr.Dataset", beside: "xr.DataArray | None") -> dict[str, Any]:
    from proxyrank.report import tables, wording

    table = tables.exact_table(ranking, beside)
    ends = {"mean": "error_slope", "lower": "error_slope_lower", "upper": "error_slope_upper"}
    slope = {end: ranking[name].item() for end, name in ends.items() if name in ranking}
    return {
        "can_rank": ranking["can_rank"].item(),
        "leader": table["candidate"][0] if table["rank"][0] == 1 else None,
        "summary": " ".join([wording.headline(ranking), *wording.confidence(ranking)]),
        **ranking.attrs,
        "error_slope": slope or None,
        "undefined": wording.undefined(ranking, beside),
        "candidates": table.to_dict("records"),
    }
