"""A chosen proxy as text. `choose` loads this when it runs."""

from dataclasses import asdict
from typing import Any

import xarray as xr

from proxyrank.cli.printing import note, print_frame, print_json, print_line, print_paragraph
from proxyrank.decisions import Proxy, backtesting, proxy_summary
from proxyrank.report import decision_tables as tables

Results = dict[str, xr.Dataset]

BACKTESTS = {"backtest": "Backtest", "forward_backtest": "Backtest, forward in time"}


def print_tables(proxy: Proxy, results: Results) -> None:
    print_paragraph(proxy_summary.headline(proxy))
    if proxy.established:
        print_paragraph(proxy_summary.failures(proxy))
        print_line(
            "\n" + "\n".join(f"    {line}" for line in proxy_summary.rule_lines(proxy)) + "\n"
        )
        print_paragraph(proxy_summary.rule_terms(proxy))
        print_paragraph(_standing(results))
        print_frame(tables.metrics(proxy), "table", "What each metric adds to those above it")
        print_paragraph(proxy_summary.suggestion(proxy))
    if "weightings" in results:
        print_frame(tables.weights(results["weightings"]), "table", "Other weights, for comparison")
        print_frame(tables.qualities(results["weightings"]), "table")
    said: list[str] = []
    for name, title in BACKTESTS.items():
        if name in results:
            print_frame(tables.returns(results[name]), "table", title)
            findings = [s for s in tables.backtest_findings(results[name]) if s not in said]
            said += results[name].attrs["notes"]
            for sentence in findings:
                print_paragraph([sentence])
    if "composites" in results:
        if proxy.can_rank:
            print_frame(tables.front(results["composites"]), "table")
        print_paragraph(tables.front_findings(results["composites"]))


def print_csv(proxy: Proxy, results: Results) -> None:
    if "composites" in results:
        table = results["composites"].to_dataframe().sort_values("rank", kind="stable")
    else:
        figures = proxy_summary.metrics_table(proxy).set_index("metric").drop(columns="weight")
        table = proxy.weights.to_frame().assign(established=proxy.established).join(figures)
    print_frame(table.reset_index(), "csv")
    note(_summary(proxy, results))


def print_document(proxy: Proxy, results: Results) -> None:
    document: dict[str, Any] = {
        "north_star": proxy.north_star,
        "can_rank": proxy.can_rank,
        "established": proxy.established,
        "summary": _summary(proxy, results),
        "weights": None,
        "quality": None,
        "threshold": proxy.threshold()._asdict(),
        "guardrails": proxy.guardrails,
        "failures": [asdict(failure) for failure in proxy.failures],
    }
    if proxy.established:
        document |= {
            "weights": proxy.weights.to_dict(),
            "quality": dict(zip(("mean", "lower", "upper"), proxy.quality, strict=True)),
            "formula": proxy.formula.to_dict(),
            "metrics": proxy_summary.metrics_table(proxy).to_dict("records"),
            "smallest": proxy.smallest,
        }
    for name, result in results.items():
        rows = result.to_dataframe().reset_index().to_dict("records")
        document[name] = {**result.attrs, "rows": rows}
        if name in BACKTESTS:
            document[name]["fixed_rule"] = backtesting.standing(result)._asdict()
    print_json(document)


PRINTERS = {"table": print_tables, "csv": print_csv, "json": print_document}


def _summary(proxy: Proxy, results: Results) -> str:
    sentences = proxy_summary.headline(proxy)
    if proxy.established:
        sentences += [*proxy_summary.failures(proxy), proxy.threshold().reason, *_standing(results)]
    return " ".join(sentences)


def _standing(results: Results) -> list[str]:
    return tables.standing([results[name] for name in BACKTESTS if name in results])
