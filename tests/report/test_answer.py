"""What the first screen says in each situation."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import proxyrank as pr
from proxyrank.cli.workers import executor
from proxyrank.decisions.backtesting import FIXED_RULE
from proxyrank.report import SECTIONS, Case, decisions, rule, shortlist, wording, write_report
from proxyrank.report.answer import Action, answer
from proxyrank.report.blocks import Alert, Bullets, Folded, Picture
from proxyrank.report.practice import Practice

pytestmark = pytest.mark.filterwarnings(
    "ignore::proxyrank.models.ConvergenceWarning", "ignore::proxyrank.decisions.ProxyWarning"
)

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"
SHORT = {"draws": 50, "rounds": 1}


@pytest.fixture(scope="module")
def case(draw):
    archive = draw(300, 0)[0]
    return Case(archive, pr.fit(archive, **SHORT))


def pictures(blocks):
    inner = (pictures(b.blocks) if isinstance(b, Folded) else type(b) is Picture for b in blocks)
    return sum(inner)


def test_the_rule_and_the_candidates_are_on_one_scale(case, draw):
    composite, (leader, *_) = shortlist.composite(case), shortlist.candidates(case)
    assert composite.quality == pytest.approx(case.rule.quality[0])
    alone = pr.choose(case.archive, candidates=["orders"], posterior=case.posterior)
    assert (leader.name, leader.quality) == ("orders", pytest.approx(alone.quality[0]))
    assert leader.quality < composite.quality < composite.rho
    assert f"'orders', reaches {leader.quality:.2f}" in answer(case).points["How sure"]
    predicted = case.rule.predict(case.archive)
    clear = np.abs(predicted["composite"]) > 1.96 * predicted["composite_se"]
    assert composite.sensitivity == pytest.approx(clear.mean())
    assert pictures(decisions.section(case)) == 3


def test_a_rule_that_did_badly_is_not_recommended(case, monkeypatch):
    assert answer(case).action is Action.USE
    lost = case.backtests[0].copy(deep=True)
    lost["total_return"].loc[FIXED_RULE] = -1
    monkeypatch.setattr(Case, "backtests", [lost])
    assert answer(case).action is Action.DOUBT
    assert answer(case).headline.startswith("Do not rely")
    assert "This rule did badly" in next(rule.section(case)).text


def test_a_rule_that_later_tests_contradict_is_stopped(case, draw, monkeypatch):
    def reverse(true):
        true[:, 0] *= -1

    monkeypatch.setattr(Case, "backtests", case.backtests)
    later = draw(150, 3, change=reverse, experiments=[f"new-{k}" for k in range(150)])[0]
    broken = replace(case, practice=Practice(case.rule, matured=later))
    assert answer(broken).action is Action.STOP
    assert "This rule is broken" in next(rule.section(broken)).text


def test_a_cost_that_no_reading_repays_launches_nothing(case, monkeypatch):
    monkeypatch.setattr(Case, "backtests", [])
    assert answer(replace(case, practice=Practice(cost=1e3))).action is Action.NO_THRESHOLD


def test_a_failing_area_and_a_changed_definition_are_on_the_first_screen(draw):
    teams, days = np.tile(["search", "cart", "email", "offers"], 100), np.arange(400)

    def reverse(true):
        true[teams == "offers", 0] *= -1

    drawn = draw(400, 0, 4 * draw.sigma, change=reverse)[0]
    unit = np.where((days[:, None] >= 200) & (np.array(drawn.metrics) == "visits"), 5, 1)
    archive = pr.Archive.from_arrays(
        drawn.estimates.effect * unit,
        drawn.estimates.covariance * unit[:, None] * unit[..., None],
        metrics=drawn.metrics,
        north_star="profit",
        attributes={"team": teams, "date": np.datetime64("2024-01-01") + days},
    )
    found = Case(archive, pr.fit(archive, **SHORT))
    said = answer(found)
    assert "It fails where team is 'offers'" in said.points["Where it does not hold"]
    assert "of 'visits' around 2024-07-19" in said.points["Check first"]
    assert "but never where team is 'offers'" in next(rule.section(found)).text
    # It is judged without that area, and so has no place in the whole archive's ranking.
    assert shortlist.composite(found) is None
    assert found.beside["proxy_quality"][0] == pytest.approx(found.rule.quality[0])
    assert pictures(decisions.section(found)) == 4


def test_variances_alone_give_a_rule_that_says_it_is_untested(draw):
    archive = draw(100, 2, 25 * draw.sigma, level="variances")[0]
    found = Case(archive, pr.fit(archive, **SHORT))
    assert answer(found).action is Action.UNTESTED
    assert "shared noise can pass for a link" in answer(found).points["How sure"]
    assert "has not been backtested" in next(rule.section(found)).text
    assert str(list(decisions.section(found))).count("Not run") == 3


def test_cannot_tell_gives_the_plan_and_no_shortlist_and_takes_a_new_section(hopeless, tmp_path):
    def mine(case):
        return ["a `name` & <i>", Bullets(case.archive.candidates), Alert([])]

    sections = {"The rule": SECTIONS["The rule"], "Decisions": decisions.section, "Mine": mine}
    write_report(hopeless, tmp_path / "a.html", pr.fit(hopeless, **SHORT), sections=sections)
    first_screen, rest = (tmp_path / "a.html").read_text(encoding="utf-8").split("</header>")
    assert "Cannot tell" in first_screen
    assert "like these would bring the chance of a ranking to 80%" in first_screen
    assert "failed its own check" in first_screen
    assert "<table" not in first_screen
    assert rest.count("<section") == 1
    assert "<p>a <code>name</code> &amp; &lt;i&gt;</p>" in rest
    assert "<li>fair</li>" in rest


def test_workers_give_the_same_results_and_obstacles(draw):
    archive = draw(100, 2, 25 * draw.sigma, level="variances")[0]
    alone = Case(archive, pr.fit(archive, **SHORT))
    with executor(2) as pool:
        helped = replace(alone, executor=pool)
        helped.start()
        assert helped.diagnosis.attrs["findings"] == alone.diagnosis.attrs["findings"]
        assert helped.backtest_obstacles == alone.backtest_obstacles != []


def test_no_chance_is_shown_as_nothing_or_as_certain():
    shown = {wording.percent(count / 2000) for count in range(2001)}
    assert shown == {"<1%", *(f"{whole}%" for whole in range(1, 100)), ">99%"}


def test_every_contender_that_is_counted_is_named(case):
    ranking = case.ranking.assign(p_best=("candidate", [0.5, 0.05, 0.45]))
    (sentence,) = wording.contenders(ranking)
    assert "2 of the 3" in sentence
    assert sentence.endswith(": 'orders', 'clicks'.")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda case: {"posterior": case.posterior}, "another archive"),
        (lambda case: {"proxy": case.rule}, "lacks the proxy's 'orders'"),
        (lambda case: {"proxy": replace(case.rule, north_star="good")}, "proxy is of 'good'"),
        (lambda case: {"incumbent": "orders"}, "no candidate 'orders'"),
        (lambda case: {"cost": np.nan}, "the cost is nan"),
    ],
)
def test_a_mistake_is_refused_and_the_old_page_kept(case, hopeless, tmp_path, mistake, message):
    (path := tmp_path / "a.html").write_text("earlier")
    with pytest.raises(pr.InputError, match=message):
        write_report(hopeless, path, **mistake(case))
    assert path.read_text() == "earlier"


def test_files_of_the_first_release_give_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(pr.models, "fit", partial(pr.models.fit, **SHORT))
    archive = pr.read_archive(STORED / "archive.nc")
    posterior = pr.models.load_posterior(STORED / "posterior.nc")
    proxy = pr.decisions.Proxy.load(STORED / "proxy.json")
    sections = {title: SECTIONS[title] for title in ("The rule", "Model checks", "Convergence")}
    write_report(archive, tmp_path / "a.html", posterior, proxy=proxy, sections=sections)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "energy" in page
    assert f"ship if composite &gt; {proxy.threshold().value:.4g}" in page
