"""The classical estimators against values from R, within the tolerances that come with them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import proxyrank as pr
from proxyrank.archive import Estimates, Pairs
from proxyrank.estimators import Sample
from proxyrank.estimators.random_effects import random_effects
from proxyrank.ranking import score_estimates

REFERENCE = Path(__file__).parent / "reference"
PUBLISHED = ["arsenate", "bcg", "berkey1998", "fibrinogen", "hsls", "hyp"]
SIMULATED = ["well_behaved", "paper_like", "boundary"]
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


def check_files(table, values):
    archive = pr.read_archive(table, north_star="north_star")
    expected = pd.read_csv(values, index_col="candidate")
    check(archive.estimates, expected.loc[archive.candidates], 1e-4)


@pytest.mark.parametrize("case", SIMULATED)
def test_simulated_archive_matches_r(case):
    check_files(REFERENCE / f"{case}.csv.gz", REFERENCE / f"{case}.expected.csv.gz")


@pytest.mark.parametrize("case", PUBLISHED)
def test_published_meta_analysis_matches_r(shared, case):
    folder = shared / "reference/published"
    check_files(folder / f"{case}.csv", folder / f"{case}.expected.csv")


def test_small_archives_reach_the_optima_that_r_packages_miss():
    table = pd.read_csv(REFERENCE / "small_archives.csv.gz")
    expected = pd.read_csv(REFERENCE / "small_archives.expected.csv.gz", index_col="candidate")
    table["is_candidate"] = table["metric"] != "north_star"
    table = table.sort_values(["archive", "experiment", "is_candidate"])
    effect, variance, cross = (
        table[column].to_numpy().reshape(400, 15, 2)
        for column in ("effect", "variance", "covariance")
    )
    cross = np.where(np.isnan(cross), variance, cross)
    check(Estimates(effect, variance, cross), expected.loc[table["archive"].unique()], 2e-4)
