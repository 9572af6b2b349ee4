"""`proxyrank check`"""

from typing import TYPE_CHECKING

import click

from proxyrank.cli.outputs import plot_option
from proxyrank.cli.printing import format_option, note, print_frame, print_json, print_paragraph
from proxyrank.cli.saved_proxy import proxy_and_archive

if TYPE_CHECKING:
    from proxyrank.archive import Archive
    from proxyrank.decisions import Proxy

EXIT_BROKEN = 3


@click.command()
@proxy_and_archive
@format_option
@plot_option
def command(proxy: "Proxy", archive: "Archive", output_format: str, plot: str | None) -> None:
    """Check that a proxy still holds, as its north star matures.

    PROXY was saved by `proxyrank choose`. ARCHIVE holds every test since then, whether or not its
    north star has matured. Run it as often as you like: it exits with 3 if the proxy is broken.

    \b
    Examples:
      proxyrank check proxy.json since.nc --plot check.png
      proxyrank check proxy.json since.csv --format json
    """
    from proxyrank.decisions.monitoring import BROKEN
    from proxyrank.report import decision_tables as tables

    checked = proxy.check(archive)
    facts, findings = checked.attrs, tables.check_findings(checked)
    if plot:
        from proxyrank.report.plots import monitoring
        from proxyrank.report.plots.saving import save

        save(monitoring.track_record(checked), plot)
    experiments = checked.drop_dims("metric").to_dataframe().reset_index()
    if "date" in experiments:
        experiments["date"] = experiments["date"].dt.strftime("%Y-%m-%d")
    if output_format == "json":
        metrics = checked.drop_dims("experiment").to_dataframe().reset_index()
        names = {key: facts[key] or None for key in ("suspect", "area")}
        rows = {
            "metrics": metrics.to_dict("records"),
            "experiments": experiments.to_dict("records"),
        }
        print_json({**facts, **names, "summary": " ".join(findings), **rows})
    elif output_format == "csv":
        print_frame(experiments, "csv")
        note(" ".join(findings))
    else:
        print_paragraph(findings)
        if facts["matured"]:
            print_frame(tables.check_periods(checked), "table")
        if facts["tests"]:
            print_frame(tables.check_metrics(checked), "table")
    for sentence in facts["notes"]:
        note(f"Note: {sentence}")
    if facts["status"] == BROKEN:
        click.get_current_context().exit(EXIT_BROKEN)
