"""The ranking losses against SciPy, and against every way of breaking the ties."""

from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from proxyrank import InputError
from proxyrank.ranking import losses, ranking_losses, spearman


def test_pair_accuracy_is_kendalls_tau_rescaled():
    scores, truth = np.random.default_rng(0).normal(size=(2, 30))
    tau = stats.kendalltau(scores, truth).statistic
    assert losses.pair_accuracy(scores, truth) == pytest.approx((tau + 1) / 2)


def test_spearman_uses_the_candidates_that_both_score():
    first, second = np.random.default_rng(1).integers(6, size=(2, 30)).astype(float)
    first[:3] = second[-2:] = np.nan
    expected = stats.spearmanr(first, second, nan_policy="omit").statistic
    assert spearman(first, second) == pytest.approx(expected)


def test_ties_and_undefined_scores_count_as_wrong():
    scores, truth = np.array([3, 2, 2, np.nan]), np.array([4.0, 3, 2, 1])
    assert losses.pair_accuracy(scores, truth) == pytest.approx(2 / 6)
    assert losses.defined_pair_accuracy(scores, truth) == pytest.approx(2 / 3)


@pytest.mark.parametrize("seed", range(6))
def test_losses_are_expectations_over_the_orders_that_the_scores_allow(seed):
    rng = np.random.default_rng(seed)
    scores, truth = rng.choice([0, 1, 2, np.nan], 6), np.sort(rng.normal(size=6))[::-1]
    last = np.nan_to_num(scores, nan=-1)
    orders = np.array([p for p in permutations(range(6)) if (np.diff(last[list(p)]) <= 0).all()])
    found = losses.every_loss(scores, truth, top=3)
    assert found["top_regret"] == pytest.approx(truth[:3].mean() - truth[orders[:, :3]].mean())
    assert found["top_recovery"] == pytest.approx(np.mean(orders[:, :3] < 3))
    moved = np.abs(orders.argsort(1) - np.arange(6)).mean(0) / 6
    assert found["displacement"][~np.isnan(found["displacement"])] == pytest.approx(moved)


def test_a_candidate_without_a_truth_takes_no_part():
    scores, truth = np.random.default_rng(2).normal(size=(2, 12))
    found = losses.every_loss(np.append(9, scores), np.append(np.nan, truth))
    for name, expected in losses.every_loss(scores, truth).items():
        np.testing.assert_allclose(found[name], expected, err_msg=name)


def test_labelled_losses_match_candidates_by_name():
    truth = xr.DataArray([0.9, 0.5, 0.1], {"candidate": ["a", "b", "c"]})
    coords = {"estimator": ["good", "bad"], "candidate": ["c", "b", "a"]}
    scores = xr.DataArray([[0.2, 0.6, 1.0], [0.9, 0.5, 0.1]], coords)
    found = ranking_losses(scores, truth, top=1)
    np.testing.assert_allclose(found["pair_accuracy"], [1, 0])
    np.testing.assert_allclose(found["top_regret"], [0, 0.8])
    np.testing.assert_allclose(found["bias"], [0.1, 0], atol=1e-12)
    np.testing.assert_allclose(found["rmse"], [0.1, 0.8 * np.sqrt(2 / 3)])
    with pytest.raises(InputError, match="'c' must have both"):
        ranking_losses(scores, truth[:2])
