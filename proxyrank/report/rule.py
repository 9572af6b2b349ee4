"""The report's section that holds the rule to copy."""

import textwrap
from collections.abc import Iterator

from proxyrank.archive import Settings
from proxyrank.decisions import Proxy, proxy_summary, to_sql
from proxyrank.errors import InputError
from proxyrank.report import decision_tables
from proxyrank.report.answer import Action, action_for
from proxyrank.report.blocks import Block, Code
from proxyrank.report.case import Case


def section(case: Case) -> Iterator[Block]:
    if not (proxy := case.rule):
        return
    remarks = [*proxy_summary.rule_terms(proxy), *_design(proxy.settings), *_caveats(case)]
    lines = [*proxy_summary.rule_lines(proxy), "", *_inputs(proxy), "", " ".join(remarks)]
    try:
        query = to_sql(proxy)
    except InputError as error:
        yield Code("\n".join(lines))
        yield f"There is no SQL, because {error}"
        return
    heading = (
        "The composite of each comparison, from a DuckDB table of unit rows named units. For "
        "another warehouse, run: proxyrank export PROXY --sql --dialect NAME"
    )
    comment = textwrap.fill(heading, 90, initial_indent="-- ", subsequent_indent="-- ")
    yield Code("\n".join(lines), f"{comment}\n{query}")


def _inputs(proxy: Proxy) -> list[str]:
    names = [*proxy.formula.index, *proxy.guardrails]
    made = {name: _input(proxy.settings, name) for name in names}
    if len(shared := set(made.values())) == 1:
        return [f"effect on each metric: {shared.pop()}"]
    return [f"effect on {name}: {text}" for name, text in made.items()]


def _input(settings: Settings, metric: str) -> str:
    made = settings.definition(metric)
    if made.log:
        return "the log of the ratio in the table of results"
    if made.relative is None:
        return "as in the archive's table of results"
    ratio = (settings.ratios or {}).get(metric)
    value = "the total of {} over the total of {}".format(*ratio) if ratio else "its mean"
    parts = [f"{value}, treatment {'over control, less 1' if made.relative else 'minus control'}"]
    for column in ratio or [metric]:
        if column in (settings.blank_as_zero or ()):
            parts.append(f"a blank in {column} is 0")
        if quantiles := (settings.winsorize or {}).get(column):
            low, high = quantiles
            parts.append(f"{column} is capped at each test's quantiles {low:g} and {high:g}")
    if covariate := (settings.covariates or {}).get(metric):
        parts.append(f"adjusted for {covariate} (CUPED)")
    return "; ".join(parts)


def _design(settings: Settings) -> list[str]:
    if not settings.strata:
        return []
    return [f"Arms are compared within each {' and '.join(settings.strata)}."]


def _caveats(case: Case) -> list[str]:
    """They go inside the block, so that a copy of the rule carries them."""
    broken = ["This rule is broken: later tests contradict it."] * (action_for(case) is Action.STOP)
    return [*broken, *decision_tables.standing(case.backtests)]
