"""The report's section on what to do: the proxy, its ship rule, a backtest and the composites."""

import warnings
from collections.abc import Iterator

from proxyrank import decisions
from proxyrank.decisions import proxy_summary
from proxyrank.decisions.composites import base_metrics, composite_count
from proxyrank.decisions.front import LEAST_RESAMPLES
from proxyrank.diagnostics.needs import CannotRun
from proxyrank.report import decision_tables as tables
from proxyrank.report.blocks import Alert, Block, Bullets, Heading, Picture, Table
from proxyrank.report.case import Case
from proxyrank.report.plots import decisions as plots

MOST_COMPOSITES = 10_000
# Each resample refits `bayes`, so larger archives than 300 × 14 get fewer than 100.
RESAMPLING_WORK = 100 * 300 * 14**2


def section(case: Case) -> Iterator[Block]:
    try:
        with warnings.catch_warnings(action="ignore", category=decisions.ProxyWarning):
            proxy = decisions.choose(case.archive, seed=case.seed)
    except CannotRun as error:
        yield f"Not run: {error}"
        return
    if not proxy.established:
        yield Alert(proxy_summary.headline(proxy))
        return
    yield " ".join([*proxy_summary.headline(proxy), proxy.threshold().reason])
    if proxy.failures:
        yield Alert(proxy_summary.failures(proxy))
    yield Picture(
        "The true north-star effect to expect at each reading of the proxy, in a test of the "
        "median size. The choose command sets a threshold for any launch cost and size.",
        plots.ship_threshold(proxy),
    )
    for title, part in {"Weights": _weights, "Backtest": _backtest, "Composites": _front}.items():
        yield Heading(title)
        try:
            yield from part(case)
        except CannotRun as error:
            yield f"Not run: {error}"


def _weights(case: Case) -> Iterator[Block]:
    comparison = decisions.compare_weights(case.archive, seed=case.seed)
    yield Table(
        "The proxy has the posterior weights. Quality is the correlation of a composite's reading "
        "with the true north-star effect.",
        tables.qualities(comparison),
        folded=False,
    )
    yield Table("Each set of weights, in the metrics' own units", tables.weights(comparison))


def _backtest(case: Case) -> Iterator[Block]:
    backtest = decisions.backtest(case.archive, seed=case.seed)
    yield Bullets([" ".join(tables.standing([backtest])), *tables.backtest_findings(backtest)])
    yield Picture(
        "What each ship rule would have earned, with 90% intervals.", plots.returns(backtest)
    )
    yield Table("The backtest in figures", tables.returns(backtest))


def _front(case: Case) -> Iterator[Block]:
    count = len(base_metrics(case.archive))
    fitting = [size for size in range(2, 7) if composite_count(count, size) <= MOST_COMPOSITES]
    if not fitting:
        raise CannotRun("there are too many composites. Use `proxyrank choose --composites`.")
    affordable = RESAMPLING_WORK // (count**2 * len(case.archive.experiments))
    resamples = min(100, max(LEAST_RESAMPLES, affordable))
    composites = decisions.rank_composites(
        case.archive, largest=fitting[-1], resamples=resamples, seed=case.seed
    )
    yield " ".join(tables.front_findings(composites))
    yield Picture(
        f"Every mean of up to {min(fitting[-1], count)} standardized metrics. Stability is "
        f"over {resamples} resamples of the experiments.",
        plots.pareto_front(composites),
    )
    yield Table("The Pareto front", tables.front(composites))
