from dataclasses import replace

import numpy as np
import pytest

import proxyrank as pr
from proxyrank import decisions
from proxyrank.decisions.backtesting import FIXED_RULE, standing


def test_a_backtest_finds_the_true_returns(draw):
    archive, truth = draw(3000, 8)
    found = decisions.backtest(archive, incumbent="clicks", splits=2)["total_return"] / 3000
    # E[τ; s > 0] = Cov(τ, s) / sd(s) / √(2π), for a score s from 80% of the units.
    cross, total = draw.sigma[0, 1:], (draw.sigma + draw.omega / 0.8)
    best = np.sqrt(cross @ np.linalg.solve(total[1:, 1:], cross) / (2 * np.pi))
    assert found.sel(rule="prediction") == pytest.approx(best, abs=0.06)
    assert found.sel(rule="composite above threshold") == pytest.approx(best, abs=0.06)
    own = 1 / np.sqrt(2 * np.pi * total[0, 0])
    assert found.sel(rule="north star above cost") == pytest.approx(own, abs=0.06)
    assert found.sel(rule="incumbent positive") == pytest.approx(0, abs=0.06)
    x, y = archive.estimates.effect[:, [3, 0]].T
    assert np.mean(y * (x > 0)) > 0.3 > np.mean(truth * (x > 0)) + 0.25  # the trap that it avoids


def test_a_backtest_charges_costs_and_ships_one_arm_of_an_experiment(with_folds):
    data = with_folds.archive.data.assign_coords(parent=("experiment", np.arange(120) // 2))
    found = decisions.backtest(replace(with_folds.archive, data=data), cost=1e-4, splits=2)
    everything = found.sel(rule="shipping everything")
    assert everything["ships"] == pytest.approx(60) == found["ships"].max()
    total = (with_folds.archive.estimates.effect[:, 0] - 1e-4).sum() / 2
    assert everything["total_return"] == pytest.approx(total)
    assert everything["gain_per_ship"] == pytest.approx(total / 60)


def test_no_experiment_helps_to_choose_the_proxy_that_judges_it(with_folds, monkeypatch):
    seen = []

    def spy(archive, **options):
        seen.append(set(archive.experiments))
        return pr.choose(archive, **options)

    monkeypatch.setattr("proxyrank.decisions.backtesting.choose", spy)
    decisions.backtest(with_folds.archive, splits=3)
    assert [len(names) for names in seen] == [80] * 3
    assert not set.intersection(*seen)


def test_a_rule_that_was_chosen_from_the_archive_has_wider_intervals(draw):
    archive, _ = draw(600, 8)
    leader = pr.score(archive, "ols_r").idxmax().item()
    chosen, named = (
        decisions.backtest(archive, incumbent=name, splits=2).sel(rule="incumbent positive")
        for name in (None, leader)
    )
    assert chosen["total_return"] == named["total_return"]
    assert chosen["total_return_lower"] < named["total_return_lower"]
    assert chosen["total_return_upper"] > named["total_return_upper"]


def test_a_backtest_needs_covariances(draw):
    with pytest.raises(pr.InputError, match="lacks the sampling covariances"):
        decisions.backtest(draw(50, 0, level="variances")[0])


def test_too_few_experiments_are_counted(past):
    with pytest.raises(pr.InputError, match="Of the archive's 4, 4 have that"):
        decisions.backtest(past.take(range(4)))


def test_forward_in_time_only_earlier_experiments_choose(draw, monkeypatch):
    days = np.datetime64("2025-01-01") + np.random.default_rng(0).permutation(100)
    archive, seen = draw(100, 0, attributes={"date": days})[0], []

    def spy(past, **options):
        seen.append(np.sort(past.data["date"].values))
        return pr.choose(past, **options)

    monkeypatch.setattr("proxyrank.decisions.backtesting.choose", spy)
    found = decisions.backtest(archive, forward=True)
    assert [len(past) for past in seen] == [40, 60, 80]
    assert all((past == np.sort(days)[: len(past)]).all() for past in seen)
    later = archive.estimates.effect[days >= np.sort(days)[40], 0]
    assert found["total_return"].sel(rule="shipping everything") == pytest.approx(later.sum())
    with pytest.raises(pr.InputError, match="Add a `date` column"):
        decisions.backtest(draw(100, 0)[0], forward=True)


def test_the_fixed_rule_is_judged_with_the_proxys_own_options(past):
    proxy = pr.choose(past, cost=0.2, max_metrics=1, guardrails={"clicks": 2}, quick=True)
    found = decisions.backtest(past, splits=2, **proxy.options).sel(rule=FIXED_RULE)
    x, sd = past.estimates.effect, np.sqrt(past.estimates.variance / 0.8)
    by_hand = (x[:, 1] * proxy.weight > proxy.threshold().value) & (x - 1.645 * sd > -2)[:, 3]
    assert found["ships"] == pytest.approx(by_hand.sum(), rel=0.15)


def test_a_fixed_rule_that_does_badly_is_called_so(past):
    assert not standing(decisions.backtest(past, incumbent="clicks", splits=2)).does_badly
    # In so small a test no reading would be convincing, so its rule forgoes what orders earn.
    found = decisions.backtest(past, incumbent="orders", size=0.01, probability=0.9, splits=2)
    assert standing(found).does_badly and "incumbent positive" in standing(found).beaten_by
