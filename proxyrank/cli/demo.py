"""`proxyrank demo`"""

from typing import Any

import click

from proxyrank.cli.fitting import fit, fit_options
from proxyrank.cli.outputs import OutputFile
from proxyrank.cli.printing import note, print_frame, print_paragraph

SHOWN = 10
BESIDE = ["ols_r", "re_rho"]


@click.command()
@fit_options
@click.option("--report", type=OutputFile(".html"), help="Write the report too.")
@click.option("--save", type=OutputFile(".nc", kind="archive"), help="Keep the archive, to try on.")
def command(top: int, report: str | None, save: str | None, **fitting: Any) -> None:
    """Rank a simulated archive, and compare with the truth.

    \b
    Examples:
      proxyrank demo
      proxyrank demo --seed 1 --report report.html --save demo.nc
    """
    import xarray as xr

    from proxyrank import sim
    from proxyrank.cli.ranking_output import note_caveats, print_table
    from proxyrank.ranking import CLASSICAL, POSTERIOR, rank, score
    from proxyrank.report import tables

    archive, truth, _ = sim.draw(sim.paper_world(), seed=fitting["seed"])
    print_paragraph(
        [
            f"A simulated archive: {len(archive.experiments)} experiments, and "
            f"{len(archive.candidates)} candidate proxies of {archive.north_star!r}.",
            "ρ is the correlation between a candidate's true effects and the north star's.",
        ]
    )
    if save:
        archive.save(save)
    posterior = fit(archive, log_likelihood=bool(report), predictive=bool(report), **fitting)
    ranking = rank(posterior, top=top)
    named = {"true ρ": truth, POSTERIOR: ranking["score"]}
    known = xr.Dataset(named).to_dataarray("estimator")
    scores = xr.concat([known, score(archive, CLASSICAL).drop_vars("reason")], "estimator")

    print_table(ranking, scores.sel(estimator=["true ρ", *BESIDE]), SHOWN)
    click.echo("\nAgainst the truth, in this one simulated archive:")
    print_frame(tables.loss_table(scores.drop_sel(estimator="true ρ"), truth, top), "table")
    note_caveats(ranking)
    if report:
        from proxyrank.report import write_report

        write_report(archive, report, posterior, top=top)
        note(f"Wrote {report}.")
