import json

import numpy as np
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.planning.design import Design, moments
from proxyrank.planning.no_link import log_bayes_factor, unlinked
from proxyrank.report import plan_tables

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.models.ConvergenceWarning")


def fitted(archive):
    return archive, pr.fit(archive, draws=100, rounds=1)


@pytest.fixture(scope="module")
def small(draw):
    return fitted(draw(25, 3)[0])


@pytest.fixture(scope="module")
def plan(small):
    return pr.plan(small[0], posterior=small[1])


def design(effect, omega, known=True):
    count, size = effect.shape
    omega = np.broadcast_to(omega, (count, size, size))
    return Design(np.ones(size), effect, np.ones((count, size), bool), omega, np.ones(count), known)


def test_information_is_the_precision_of_a_sample_covariance(draw):
    rng, count = np.random.default_rng(0), 200
    rows = rng.multivariate_normal(np.zeros(4), draw.sigma + draw.omega, (4000, count))
    simulated = np.cov(moments(rows.mT @ rows / count).T) * count
    found = np.linalg.inv(design(rows[0], draw.omega).information(draw.sigma, 1e6))
    sd = np.sqrt(np.diag(simulated))
    assert np.abs((found - simulated) / np.outer(sd, sd)).max() < 0.08


def test_equal_tests_without_covariances_say_nothing_of_the_link(draw):
    known, unknown = (
        design(np.zeros((9, 4)), draw.omega, known).information(draw.sigma, 1e6)
        for known in (True, False)
    )
    assert np.abs(unknown[1:4]).max() < 1e-4 * known[1, 1]


def test_bayes_factor_agrees_with_the_exact_likelihood_in_a_large_archive():
    rng, count = np.random.default_rng(1), 20_000
    null = np.array([[0.003, 0, 0], [0, 2, 1], [0, 1, 2]])
    omega = np.array([[4, 1, 0], [1, 1, 0], [0, 0, 1]])
    link = np.array([[0, 0.06, 0.05], [0.06, 0, 0], [0.05, 0, 0]])
    effect = rng.multivariate_normal(np.zeros(3), null + omega + link, count)
    share = rng.random((20_000, 1))
    totals = np.tile(null + omega, (len(share) + 1, 1, 1))
    slopes = rng.normal(0, np.sqrt(share * 0.003 / 2 / 2), (len(share), 2))
    totals[1:, 0, 1:] = totals[1:, 1:, 0] = omega[0, 1:] + slopes @ null[1:, 1:]
    squares = (np.linalg.inv(totals) * (effect.T @ effect)).sum((1, 2))
    exact = -(count * np.linalg.slogdet(totals)[1] + squares) / 2
    found = log_bayes_factor(design(effect, omega), np.zeros(3), unlinked(null + link))
    assert abs(found) > 0.5
    assert found == pytest.approx(np.log(np.exp(exact[1:] - exact[0]).mean()), rel=0.05)


def test_every_lever_helps_and_the_needed_number_reaches_the_target(small, plan):
    assert not plan["can_rank"]
    assert plan["p_can_rank"].sel(more=0) == 0
    assert (plan["p_can_rank"].diff("more") > 0).all()
    assert plan["expected_loss"][-1] < plan["expected_loss"][0] / 2
    for lever in ("larger", "quieter"):
        assert (plan[f"p_can_rank_{lever}"] > plan["p_can_rank"]).sel(more=[20, 50]).all()
    options = {"posterior": small[1], "target": 0.5}
    needed = int(pr.plan(small[0], [0], **options)["needed_if_linked"].sel(lever="more"))
    around = pr.plan(small[0], [int(0.8 * needed), needed], **options)["p_can_rank_if_linked"]
    assert around[0] < 0.5 <= around[1]


def test_endless_data_would_find_any_link_and_the_best_candidate(draw):
    archive, posterior = fitted(draw(6, 0)[0])
    plan = pr.plan(archive, [10**6], posterior=posterior)
    assert plan["p_can_rank_if_linked"] > 0.95
    assert plan["expected_loss"] < plan.attrs["loss_now"] / 5


def test_a_large_archive_without_a_link_is_told_that_no_number_would_do(draw):
    archive, posterior = fitted(draw(300, 1, np.diag([4, 4, 4, 4.0]))[0])
    plan = pr.plan(archive, [1000], posterior=posterior)
    assert plan.attrs["p_no_link"] > 2 * plan.attrs["no_link"]
    assert np.isinf(plan["needed"]).all()
    assert plan["p_can_rank"] < plan["p_can_rank_if_linked"]
    assert plan_tables.findings(plan)[0].startswith("No plausible number")


@pytest.mark.parametrize("level", ["pairs", "variances"])
def test_archives_with_less_covariance_and_missing_cells_get_a_plan(draw, level):
    def gaps(true):
        true[:4, 0] = true[4:8, 2] = np.nan

    archive, posterior = fitted(draw(40, 3, level=level, change=gaps, spread=0.9)[0])
    plan = pr.plan(archive, [20, 500], posterior=posterior)
    assert plan["expected_loss"][0] > plan["expected_loss"][1] > 0
    assert any("rough" in note for note in plan.attrs["notes"]) == (level == "variances")


def test_the_loss_is_undefined_where_the_candidates_were_fitted_apart(draw):
    archive, posterior = fitted(draw(40, 3, level="variances", spread=0)[0])
    plan = pr.plan(archive, [20], posterior=posterior)
    assert plan["expected_loss"].isnull().all()
    assert "covers 1 of the 3" in plan.attrs["notes"][0]
    assert "nan" not in f"{plan_tables.findings(plan)} {plan_tables.side_by_side(plan)}"


def test_units_do_not_matter(draw, plan):
    archive, posterior = fitted(draw(25, 3, unit=np.array([2.0**-20, 1, 2.0**20, 4]))[0])
    other = pr.plan(archive, [100], posterior=posterior)
    expected = plan["p_can_rank"].sel(more=100).item()
    assert other["p_can_rank"].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "option", [{"more": []}, {"more": [2.5]}, {"more": [-1]}, {"quieter": 50}, {"no_link": 1}]
)
def test_bad_options_are_named(small, option):
    with pytest.raises(pr.InputError, match=f"`{min(option)}` is"):
        pr.plan(small[0], **option)


def test_command(small, plan, tmp_path):
    small[0].save(tmp_path / "a.nc")
    pr.models.save_posterior(small[1], tmp_path / "p.nc")
    words = ["plan", f"{tmp_path}/a.nc", "--posterior", f"{tmp_path}/p.nc", "--more", "50,100"]
    result = CliRunner().invoke(main, [*words, "--format", "json", "--plot", f"{tmp_path}/p.svg"])
    rows = json.loads(result.stdout)["rows"]
    assert rows[1]["p_can_rank"] == plan["p_can_rank"].sel(more=100)
    assert "can rank" in (tmp_path / "p.svg").read_text()
    assert "2 times the units" in CliRunner().invoke(main, words).stdout
