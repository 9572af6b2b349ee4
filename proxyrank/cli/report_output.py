"""A report's first screen as text. `report` and `demo` load this when they run."""

from typing import TYPE_CHECKING, Any

from proxyrank.cli.printing import print_paragraph

if TYPE_CHECKING:
    from proxyrank.report import Case


def print_answer(case: "Case") -> None:
    from proxyrank.report.answer import answer
    from proxyrank.report.shortlist import standing

    found = answer(case)
    print_paragraph([found.headline])
    for title, text in found.points.items():
        print_paragraph([f"{title}: {text}"], bullet="- ")
    print_paragraph(standing(case))


def document(case: "Case") -> dict[str, Any]:
    """What the page adds to its ranking. What does not apply is None."""
    from proxyrank.decisions.backtesting import standing
    from proxyrank.report.answer import answer
    from proxyrank.report.counts import Counts

    found, proxy = answer(case), case.rule
    rule = None
    if proxy:
        rule = {
            "formula": proxy.formula.to_dict(),
            "threshold": proxy.threshold().value,
            "cost": proxy.cost,
            "guardrails": proxy.guardrails,
            "never": list(map(str, proxy.failures)),
            "quality": case.beside["proxy_quality"].to_series().to_dict(),
        }
    backtests = [
        {
            **each.attrs,
            "fixed_rule": standing(each)._asdict(),
            "rows": each.to_dataframe().reset_index().to_dict("records"),
        }
        for each in case.backtests
    ]
    return {
        "action": found.action,
        "answer": " ".join(found.sentences),
        "counts": Counts.of(case.archive)._asdict(),
        "alerts": case.diagnosis.attrs["alerts"],
        "rule": rule,
        "backtests": backtests,
        "check": None if case.checked is None else case.checked.attrs,
    }
