"""`proxyrank demo`"""

from typing import Any

import click

from proxyrank.cli.fitting import (
    fit,
    fit_options,
    note_caveats,
    output_file,
    print_paragraph,
    print_ranking,
)
from proxyrank.cli.printing import note, print_frame

SHOWN = 10
BESIDE = ["ols_r", "re_rho"]


@click.command()
@fit_options
@click.option(
    "--report", metavar="FILE.html", callback=output_file(".html"), help="Write the report too."
)
@click.option(
    "--save", metavar="FILE.nc", callback=output_file(".nc"), help="Keep the archive, to try on."
)
def command(top: int, report: str | None, save: str | None, **fitting: Any) -> None:
    """Simulate an archive the size of a real one, rank it, and compare with the truth.

    \b
    Examples:
      proxyrank demo
      proxyrank demo --seed 1 --report report.html --save archive.nc
    """
    import xarray as xr

    from proxyrank import sim
    from proxyrank.report import tables
    from proxyrank.scoring import CLASSICAL, POSTERIOR, rank, score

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

    print_ranking(ranking, scores.sel(estimator=["true ρ", *BESIDE]), SHOWN)
    click.echo("\nAgainst the truth, in this one simulated archive:")
    print_frame(tables.loss_table(scores.drop_sel(estimator="true ρ"), truth, top), "table")
    note_caveats(ranking)
    if report:
        from proxyrank.report import write_report

        write_report(archive, report, posterior, top=top)
        note(f"Wrote {report}.")
