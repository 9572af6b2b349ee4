"""The block "What to do", in words that need no statistics."""

from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
import xarray as xr

from proxyrank.decisions import Proxy, backtesting, proxy_summary
from proxyrank.decisions.backtesting import FIXED_RULE, INCUMBENT_RULES
from proxyrank.decisions.monitoring import BROKEN
from proxyrank.errors import listing
from proxyrank.io.groups import areas, periods
from proxyrank.report import decision_tables, plan_tables, wording
from proxyrank.report.case import Case
from proxyrank.report.decision_tables import ENDS, number

# In characters. Beyond these, a sentence reads better without the names.
LONGEST_NAME, LONGEST_LIST = 30, 100
MOST_NAMED = 4


class Action(StrEnum):
    USE = auto()
    DOUBT = auto()  # the rule did badly in a backtest
    UNTESTED = auto()  # no backtest could run
    STOP = auto()  # later tests contradict it
    NO_THRESHOLD = auto()
    CANNOT_TELL = auto()


@dataclass(frozen=True)
class Answer:
    action: Action
    headline: str
    points: dict[str, str]  # by heading

    @property
    def sentences(self) -> list[str]:
        return [self.headline, *(f"{title}: {text}" for title, text in self.points.items())]


def answer(case: Case) -> Answer:
    action, proxy = action_for(case), case.rule
    if proxy is None:
        headline = (
            f"Cannot tell yet. Decide by {case.archive.north_star!r} itself, until a quicker "
            "metric is shown to stand in for it."
        )
        points = {"Why": _why_not(case), "Since it was chosen": _record(case)}
    else:
        headline = _headline(action, proxy)
        points = {
            "The rule": _rule(proxy, "Launch" if action is Action.USE else "It launches"),
            "Since it was chosen": _record(case),
            "How sure": _how_sure(case, proxy),
            "Where it does not hold": _limits(case, proxy),
            "What it would have gained": _gain(case, proxy),
        }
    points["Check first"] = _redefined(case)
    points["Next step"] = _next_step(case, action)
    return Answer(action, headline, {k: " ".join(text) for k, text in points.items() if text})


def action_for(case: Case) -> Action:
    if case.rule is None:
        return Action.CANNOT_TELL
    if case.checked is not None and case.checked.attrs["status"] == BROKEN:
        return Action.STOP
    if case.rule.threshold().value is None:
        return Action.NO_THRESHOLD
    if not case.backtests:
        return Action.UNTESTED
    bad = any(backtesting.standing(backtest).does_badly for backtest in case.backtests)
    return Action.DOUBT if bad else Action.USE


def _headline(action: Action, proxy: Proxy) -> str:
    names = proxy.formula.index
    what = repr(names[0]) if len(names) == 1 else f"a weighted sum of {len(names)} metrics"
    where = ", except " + " or ".join(map(str, proxy.failures)) if proxy.failures else ""
    return {
        Action.USE: f"Decide launches by {what}{where}.",
        Action.DOUBT: f"Do not rely on a fixed rule yet. The best guide is {what}, but its rule "
        "did badly on past tests.",
        Action.UNTESTED: f"The best guide is {what}{where}, but its rule is untested.",
        Action.STOP: "Stop using this rule: later tests contradict it.",
        Action.NO_THRESHOLD: f"Launch nothing on {what} alone: no reading of it shows that a "
        f"launch repays its cost of {proxy.cost:g}.",
    }[action]


def _rule(proxy: Proxy, verb: str) -> list[str]:
    formula, threshold = proxy.formula, proxy.threshold().value
    if threshold is None:
        return []
    guarded = f", and harm to {listing(proxy.guardrails, 3)} is ruled out" * bool(proxy.guardrails)
    launch = f"is above {threshold:.4g}{guarded}."
    if len(formula) == 1:
        return [f"{verb} when {formula.iloc[0]:.4g} times a test's effect on it {launch}"]
    names = list(formula.index)
    if len(names) > MOST_NAMED:  # those that add most
        names = [step.metric for step in proxy.steps if step.metric in names] + names
    named = listing(dict.fromkeys(names), MOST_NAMED)
    if len(named) > LONGEST_LIST:
        named = "the metrics that are listed below"
    return [f"{verb} when the composite, a weighted sum of a test's effects on {named}, {launch}"]


def _how_sure(case: Case, proxy: Proxy) -> list[str]:
    mean, lower, upper = case.beside["proxy_quality"].values
    sentences = [
        f"In one test, noise included, it tracks the true {_gain_in(proxy)} with a correlation of "
        f"{mean:z.2f} (90% sure: {lower:z.2f} to {upper:z.2f}), where 1 is perfect and 0 is none."
    ]
    singles = case.beside["quality"].sel(end="mean").to_series().drop(case.archive.composites)
    if len(proxy.formula) == 1:
        singles = singles.drop(proxy.formula.index, errors="ignore")
    if singles.count():
        best, which = singles.abs().idxmax(), "other" if len(proxy.formula) == 1 else "single"
        sentences.append(f"The best {which} metric, {best!r}, reaches {abs(singles[best]):.2f}.")
    if not case.ranking["can_rank"]:
        sentences.append("This archive alone does not establish any link to the north star.")
    if case.archive.level == "variances":
        sentences.append(
            "The archive does not say how much noise the metrics share with the north star, and "
            "shared noise can pass for a link. The range allows for that, so trust it over the "
            "single figure."
        )
    return sentences


def _limits(case: Case, proxy: Proxy) -> list[str]:
    known = [
        f"It fails {failure}: in {failure.tests} tests there, its launches promised "
        f"{number(failure.promised)} and delivered {number(failure.delivered)}."
        for failure in proxy.failures
    ]
    known += _weak_spots(case.diagnosis, {str(failure) for failure in proxy.failures})
    if known:
        return known
    unlike = "Do not trust it for a new kind of change, or one aimed at its metrics."
    if any(areas(case.archive)) or any(periods(case.archive)):
        return ["No failure is known in any product area or period.", unlike]
    return ["Unknown: the tests are not divided into product areas or periods.", unlike]


def _weak_spots(diagnosis: xr.DataTree, known: set[str]) -> list[str]:
    """Where the leader does worse than elsewhere, beyond the `known` places."""
    if "leader" not in diagnosis.children or not (found := diagnosis["leader"].to_dataset()):
        return []
    groups = found.to_dataframe().query("differs and score < others")
    return [
        f"The first candidate, {found.attrs['leader']!r}, tracks the north star worse {row.Index}: "
        f"a correlation of {row.score:z.2f}, against {row.others:z.2f} elsewhere."
        for row in groups.drop(list(known), errors="ignore").itertuples()
    ]


def _redefined(case: Case) -> list[str]:
    """Of the metrics that the answer rests on, those whose definition seems to have changed."""
    if "definitions" not in case.diagnosis.children:
        return []
    steps = case.diagnosis["definitions"].to_dataset().to_dataframe().query("changed")
    days = steps.sort_values("p_value").groupby("metric", sort=False)["day"].first()
    if case.rule:
        days = days[days.index.isin([case.archive.north_star, *case.rule.formula.index])]
    if days.empty:
        return []
    named = ", and of ".join(f"{name!r} around {day}" for name, day in days.iloc[:3].items())
    return [
        f"The tests suggest a new definition of {named}. If there was one, run this report again "
        f"with `--since {days.max()}` before you act."
    ]


def _gain(case: Case, proxy: Proxy) -> list[str]:
    if not case.backtests:
        return ["Unknown: these tests cannot be replayed. Under Decisions, the page says why."]
    # The headline rests on the worst of the backtests, so that is the one to quote.
    backtest = max(case.backtests, key=lambda each: backtesting.standing(each).does_badly)
    own = backtest.sel(rule=FIXED_RULE)
    # Today's metric is given the better of its two rules.
    rival = backtest.sel(rule=backtest["total_return"].sel(rule=INCUMBENT_RULES).idxmax())
    how = "every clear gain" if rival["rule"] == INCUMBENT_RULES[1] else "every gain"
    today = case.practice.incumbent
    metric = f"today's metric, {today!r}," if today else "the best-looking metric, noise and all,"
    gap, upper, lower = (-rival[f"fixed_gap{end}"].item() for end in ENDS)
    later = "the later" if backtest.attrs["order"] == "forward" else "past"
    net = f", after a cost of {proxy.cost:g} a launch" if proxy.cost else ""
    sentences = [
        f"Replayed on {later} tests, it makes {_launches(own)} for a total {_gain_in(proxy)} of "
        f"{number(own['total_return'].item())}{net}. Following {how} in {metric} makes "
        f"{_launches(rival)} for {number(rival['total_return'].item())}.",
        f"The rule is {'ahead' if gap >= 0 else 'behind'} by {number(abs(gap))}"
        + (
            ", which could be chance."
            if lower <= 0 <= upper
            else " (90% sure: {} to {}).".format(*map(number, np.sort(np.abs([lower, upper]))))
        ),
    ]
    if (place := backtesting.standing(backtest)).does_badly:
        sentences.append(f"It came number {place.place} of the {place.rules} rules tried.")
    return sentences


def _record(case: Case) -> list[str]:
    return [] if case.checked is None else decision_tables.check_findings(case.checked, brief=True)


def _why_not(case: Case) -> list[str]:
    if not isinstance(case.proxy, Proxy):
        return [f"No rule can be made: {case.proxy}"]
    own = case.practice.proxy is not None
    grounds = proxy_summary.headline(case.proxy)[1:] if own or case.ranking["can_rank"] else []
    return grounds or [
        "It is unresolved whether any candidate's true effects, those left when noise is taken "
        "out, rise and fall with the north star's. That does not show that none do.",
        *wording.north_star_noise(case.diagnosis),
    ]


def _next_step(case: Case, action: Action) -> list[str]:
    if action is Action.CANNOT_TELL:
        failures = case.proxy.failures if isinstance(case.proxy, Proxy) else []
        if since := [failure.since for failure in failures if failure.ongoing]:
            return [f"Run this report again on the recent tests, with `--since {since[0]}`."]
        if isinstance(case.plan, xr.Dataset) and not case.ranking["can_rank"]:
            return plan_tables.findings(case.plan)[:2]
        return ["Add tests, and run `proxyrank choose` again. `proxyrank plan` says how many."]
    if action is Action.STOP:
        return ["Add the later tests to the archive, and run `proxyrank choose` again."]
    if action is Action.NO_THRESHOLD:
        return ["Check the cost, or wait for the north star before a launch."]
    watch = "Run `proxyrank check` as the north star of new tests comes in."
    if case.practice.proxy is None:
        watch = f"Save it with `proxyrank choose`. {watch}"
    if action is Action.UNTESTED:
        return ["Try the rule below beside today's way of deciding.", watch]
    if action is Action.DOUBT:
        advice = decision_tables.after_a_bad_backtest(case.backtests)
        return [advice, "Try it on new tests before you adopt it.", watch]
    steps = ["Keep the rule." if case.practice.proxy else "Copy the rule below.", watch]
    if not wording.is_settled(case.ranking):
        steps.append("More tests, below, says what would settle the order.")
    return steps


def _gain_in(proxy: Proxy) -> str:
    name = repr(proxy.north_star) if len(proxy.north_star) <= LONGEST_NAME else "the north star"
    return f"{'fall' if proxy.sign < 0 else 'gain'} in {name}"


def _launches(row: xr.Dataset) -> str:
    return wording.counted(round(row["ships"].item()), "launch", "launches")
