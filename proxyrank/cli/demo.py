"""`proxyrank demo`"""

from typing import Any

import click

from proxyrank.cli.fitting import fit, fit_options
from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.parsing import workers_option
from proxyrank.cli.printing import formats_option, note, print_frame, print_json, print_paragraph
from proxyrank.cli.report import fit_and_report

SHOWN = 10
TRUTH = "true ρ"
BESIDE = ["ols_r", "re_rho"]


@click.command()
@fit_options
@click.option("--report", type=OutputFile(".html"), help="Write the report too.")
@click.option("--save", type=OutputFile(".nc", kind="archive"), help="Keep the archive, to try on.")
@workers_option
@formats_option("table", "json")
def command(
    top: int,
    report: str | None,
    save: str | None,
    workers: int,
    output_format: str,
    **fitting: Any,
) -> None:
    """Rank a simulated archive, and compare with the truth.

    \b
    Examples:
      proxyrank demo
      proxyrank demo --seed 1 --report report.html --save demo.nc
    """
    import xarray as xr

    from proxyrank import sim
    from proxyrank.cli import ranking_output, report_output
    from proxyrank.ranking import CLASSICAL, POSTERIOR, rank, ranking_losses, score
    from proxyrank.report import tables

    archive, truth, _ = sim.draw(sim.paper_world(), seed=fitting["seed"])
    opening = [
        f"A simulated archive: {len(archive.experiments)} experiments, and "
        f"{len(archive.candidates)} candidate proxies of {archive.north_star!r}.",
        "ρ is the correlation between a candidate's true effects and the north star's.",
    ]
    if output_format == "table":
        print_paragraph(opening)
    if save:
        archive.save(save)
    case = fit_and_report(archive, report, top, workers, fitting) if report else None
    ranking = case.ranking if case else rank(fit(archive, **fitting), top=top)
    known = xr.Dataset({TRUTH: truth, POSTERIOR: ranking["score"]}).to_dataarray("estimator")
    scores = xr.concat([known, score(archive, CLASSICAL).drop_vars("reason")], "estimator")
    estimated = scores.drop_sel(estimator=TRUTH)

    if output_format == "json":
        found = ranking_output.document(ranking, None)
        losses = ranking_losses(estimated, truth, top).drop_dims("decile").to_pandas()
        found |= {"simulated": True, "truth": truth.to_series().to_dict()}
        found["losses"] = losses.reset_index().to_dict("records")
        print_json(found | ({"report": report, **report_output.document(case)} if case else {}))
    else:
        ranking_output.print_table(ranking, scores.sel(estimator=[TRUTH, *BESIDE]), SHOWN)
        click.echo("\nAgainst the truth, in this one simulated archive:")
        print_frame(tables.loss_table(estimated, truth, top), "table")
    ranking_output.note_caveats(ranking)
    if report:
        note(f"Wrote {report}.")
