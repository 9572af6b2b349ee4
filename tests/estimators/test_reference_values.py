"""The classical estimators against values from R, within the tolerances that come with them."""

import numpy as np
import pandas as pd
import pytest

import proxyrank as pr
from proxyrank.archive import Estimates, Pairs
from proxyrank.estimators import Sample
from proxyrank.estimators.random_effects import random_effects
from proxyrank.ranking import score_estimates

PUBLISHED = ["arsenate", "bcg", "berkey1998", "fibrinogen", "hsls", "hyp"]
CASES = ["well_behaved", "paper_like", "boundary", *(f"published/{name}" for name in PUBLISHED)]
MOMENTS = ["ols_r", "ols_slope", "obs_corr", "tc_slope", "pda", "tc_rho"]
RELATIVE = dict.fromkeys(MOMENTS, 1e-8) | {"deming_slope": 1e-6, "deming_cov_slope": 1e-6}


def restricted_log_likelihood(pairs, sigma):
    """The textbook formula, with whole matrices, for one candidate."""
    x, y, vx, vy, c = pairs
    total = sigma + np.array([[vx, c], [c, vy]]).transpose(2, 0, 1)
    weight, z = np.linalg.inv(total), np.stack([x, y], -1)[..., None]
    residual = z - np.linalg.solve(weight.sum(0), (weight @ z).sum(0))
    deviance = np.linalg.slogdet(total)[1].sum() + np.linalg.slogdet(weight.sum(0))[1]
    deviance += (residual.mT @ weight @ residual).sum()
    return -(len(x) - 1) * np.log(2 * np.pi) + np.log(len(x)) - deviance / 2


def check(estimates, expected, rho_tolerance):
    for name, tolerance in RELATIVE.items():
        found = score_estimates(estimates, name, "raw").ravel()
        np.testing.assert_allclose(found, expected[name], rtol=tolerance, err_msg=name)
    rho = score_estimates(estimates, "re_rho", "raw").ravel()
    np.testing.assert_allclose(rho, expected["re_rho"], atol=rho_tolerance, rtol=0)

    pairs = Pairs(*(v.reshape(len(rho), -1) for v in estimates.pairs(standardized=False)))
    fit = random_effects(Sample.of(pairs, ~np.isnan(pairs.x)))
    sigma = np.array([[fit.xx, fit.xy], [fit.xy, fit.yy]])
    for j, least in enumerate(expected["re_loglik"] - 1e-6):
        assert restricted_log_likelihood([v[j] for v in pairs], sigma[..., j]) >= least


@pytest.mark.parametrize("case", CASES)
def test_archive_matches_r(shared, case):
    archive = pr.read_archive(shared / f"reference/{case}.csv", north_star="north_star")
    expected = pd.read_csv(shared / f"reference/{case}.expected.csv", index_col="candidate")
    check(archive.estimates, expected.loc[archive.candidates], 1e-4)


def test_small_archives_reach_the_optima_that_r_packages_miss(shared):
    table = pd.read_csv(shared / "reference/small_archives.csv")
    expected = pd.read_csv(shared / "reference/small_archives.expected.csv", index_col="candidate")
    table["is_candidate"] = table["metric"] != "north_star"
    table = table.sort_values(["archive", "experiment", "is_candidate"])
    effect, variance, cross = (
        table[column].to_numpy().reshape(400, 15, 2)
        for column in ("effect", "variance", "covariance")
    )
    cross = np.where(np.isnan(cross), variance, cross)
    check(Estimates(effect, variance, cross), expected.loc[table["archive"].unique()], 2e-4)
