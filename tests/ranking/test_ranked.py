import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.ranking import pairwise_probabilities, rank_draws, rank_probabilities
from proxyrank.report import wording

NAN = np.nan
# Four draws: a is first twice, b once, and in the last a and b tie. d was not scored.
DRAWS = xr.DataArray(
    [[0.9, 0.5, 0.1, NAN], [0.8, 0.1, 0.2, NAN], [0.1, 0.7, 0.4, NAN], [0.6, 0.6, 0.0, NAN]],
    {"candidate": list("abcd")},
    ("draw", "candidate"),
)


def run(*arguments):
    return CliRunner().invoke(main, ["rank", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def saved(tmp_path_factory, archive, hopeless):
    folder = tmp_path_factory.mktemp("archives")
    archive.save(folder / "clear.nc")
    hopeless.save(folder / "hopeless.nc")
    return folder


def test_summaries_of_draws_match_a_count_by_hand():
    found = rank_draws(DRAWS, top=2)
    np.testing.assert_allclose(found["p_best"], [2.5 / 4, 1.5 / 4, 0, NAN])
    np.testing.assert_allclose(found["p_top"], [3 / 4, 3 / 4, 2 / 4, NAN])
    np.testing.assert_allclose(found["expected_rank"], [6.5 / 4, 7.5 / 4, 10 / 4, NAN])
    np.testing.assert_allclose(found["rank_lower"], [1, 1, 2, NAN])
    np.testing.assert_allclose(rank_probabilities(DRAWS)[0], [2.5 / 4, 0.5 / 4, 1 / 4])
    np.testing.assert_allclose(pairwise_probabilities(DRAWS)[0], [0.5, 2.5 / 4, 3 / 4])


@pytest.mark.parametrize("seed", range(3))
def test_the_views_of_draws_agree_with_each_other(seed):
    values = np.random.default_rng(seed).normal(np.arange(7) / 3, size=(2, 50, 7)).round(1)
    draws = xr.DataArray(values, {"candidate": list("abcdefg")}, ("chain", "draw", "candidate"))
    found, places = rank_draws(draws, top=3), rank_probabilities(draws)
    np.testing.assert_allclose(places.sum("candidate"), 1)
    np.testing.assert_allclose(places[:, :3].sum("rank"), found["p_top"], atol=1e-12)
    np.testing.assert_allclose(places @ places["rank"], found["expected_rank"])
    beaten = pairwise_probabilities(draws).sum("rival")
    np.testing.assert_allclose(7.5 - beaten, found["expected_rank"])


def test_posterior_and_classical_rankings_share_a_form(archive, posterior):
    for ranking in (pr.rank(posterior), pr.rank(archive, "re_rho")):
        assert ranking["rank"].to_series().to_dict() == {"good": 1, "fair": 2, "contrary": 3}
        assert ranking["can_rank"]
        assert (ranking["reason"] == "").all()


def test_arguments_that_would_be_ignored_are_refused(archive, posterior):
    with pytest.raises(pr.InputError, match="`seed`"):
        pr.rank(posterior, seed=1)
    with pytest.raises(pr.InputError, match="scores an archive"):
        pr.rank(posterior, "ols_r")
    with pytest.raises(pr.InputError, match="`top`"):
        pr.rank(posterior, top=0)


@pytest.mark.parametrize(("centre", "word"), [(3, "better"), (0, "unresolved"), (-3, "worse")])
def test_error_slope_is_reported_with_its_interval(posterior, centre, word):
    tree = posterior.copy()
    slope = np.linspace(-1, 1, tree["posterior"]["rho"][..., 0].size).reshape(4, -1) + centre
    tree["posterior"]["error_slope"] = xr.DataArray(slope, dims=("chain", "draw"))
    (sentence,) = wording.error_slope(pr.rank(tree))
    assert f"{centre - 0.9:.2f} to {centre + 0.9:.2f}" in sentence
    assert word in sentence


def test_command_prints_and_saves_the_posterior(saved, posterior, tmp_path):
    out = tmp_path / "posterior.nc"
    result = run(saved / "clear.nc", "--model", "bivariate", "--format", "json", "--out", out)
    document = json.loads(result.stdout)
    assert (document["can_rank"], document["leader"]) == (True, "good")
    scores = [row["posterior"] for row in document["candidates"]]
    np.testing.assert_allclose(scores, pr.rank(posterior)["score"])
    np.testing.assert_allclose(scores, pr.rank(pr.models.load_posterior(out))["score"])
    assert "moving against the north star: 'contrary'" in result.stderr


def test_csv_has_a_column_for_each_estimator(saved, archive):
    result = run(
        saved / "clear.nc", "--estimator", "ols_r", "--estimator", "pda", "--format", "csv"
    )
    table = pd.read_csv(StringIO(result.stdout), index_col="candidate")
    for name in ("ols_r", "pda"):
        np.testing.assert_allclose(table.loc[archive.candidates, name], pr.score(archive, name))


@pytest.mark.parametrize("how", [("--model", "bivariate"), ("--estimator", "ols_r")])
def test_no_format_names_a_winner_when_the_archive_cannot_rank(saved, hopeless, how):
    table, csv, document = (
        run(saved / "hopeless.nc", *how, "--format", name) for name in ("table", "csv", "json")
    )
    assert "Cannot tell" in table.stdout
    assert "best" not in table.stdout
    assert "Cannot tell" in csv.stderr
    rows, document = pd.read_csv(StringIO(csv.stdout)), json.loads(document.stdout)
    assert list(rows["candidate"]) == hopeless.candidates
    assert not rows["can_rank"].any()
    assert rows.filter(regex="^(rank|p_|expected)").isna().all(axis=None)
    assert (document["can_rank"], document["leader"]) == (False, None)


def test_command_refuses_bad_options_before_fitting(saved):
    archive = saved / "clear.nc"
    for options, message in {
        ("--out", archive): "holds a saved archive",
        ("--out", saved / "absent" / "a.nc"): "there is no folder",
        ("--estimator", "best"): "no estimator 'best'",
        ("--model", "best"): "no model 'best'",
        ("--draws", 0): "`draws` is 0",
    }.items():
        result = run(archive, *options)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


@pytest.mark.parametrize(
    ("means", "opening"),
    [
        ([0.8, 0.2, 0], "'good' is very likely the best"),
        ([0.5, 0.4, 0], "'good' leads"),
        ([0.5, 0.51, 0], "No clear winner as a proxy of 'profit': 'fair' and 'good' are close"),
        ([NAN, NAN, 0], "'contrary' is the only candidate"),
    ],
)
def test_headline_claims_no_more_than_the_draws_show(posterior, means, opening):
    tree, rho = posterior.copy(), posterior["posterior"]["rho"]
    tree["posterior"]["rho"] = rho.copy(data=np.random.default_rng(0).normal(means, 0.1, rho.shape))
    assert wording.headline(pr.rank(tree)).startswith(opening)
    assert "90% interval" in wording.confidence(pr.rank(tree))[0]
