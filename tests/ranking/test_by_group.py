import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.ranking.by_group import partition
from proxyrank.report import group_tables, plots

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.models.ConvergenceWarning")

QUICK = {"chains": 2, "draws": 60, "rounds": 1}
LABELS = {
    "domain": ["app", "email", "web"] * 120,
    "date": np.datetime64("2024-01-01") + np.arange(360),
}


def reverse_orders_in_email(true):
    true[1::3, 1] *= -1


@pytest.fixture(scope="module")
def shop(draw):
    return draw(360, 0, 4 * draw.sigma, change=reverse_orders_in_email, attributes=LABELS)[0]


@pytest.fixture(scope="module")
def ranking(shop):
    return pr.rank(shop, by="Domain", **QUICK)


def test_a_reversal_is_found_in_its_own_group_alone(ranking):
    assert np.argwhere(ranking["differs"].values).tolist() == [[1, 0]]
    truth = [[0.8, 0.4, 0], [-0.8, 0.4, 0], [0.8, 0.4, 0]]
    np.testing.assert_allclose(ranking["score"], truth, atol=0.2)
    assert ranking["rank"].sel(candidate="orders").values.tolist() == [1, 3, 1]
    assert "'orders' has ρ = -0." in group_tables.findings(ranking)[0]


def test_a_period_in_which_the_north_star_loses_its_link_cannot_rank(draw):
    def unlink(true):
        true[270:, 0] = true[:90, 0]

    archive = draw(360, 1, 9 * draw.sigma, "pairs", change=unlink, attributes=LABELS)[0]
    found = pr.rank(archive, by="period", **QUICK)
    assert found["period"].values[[0, 3]].tolist() == ["up to 2024-03-30", "from 2024-09-27"]
    assert found["can_rank"].values.tolist() == [True, True, True, False]
    assert found["differs"][:, 0].values.tolist() == [False, False, False, True]
    assert group_tables.exact_table(found)["p_best"].isna().sum() == 3


def test_groups_that_differ_only_in_their_means_pool(draw):
    def lift(true):
        true[::3, 1] += 6

    domain = np.where(np.arange(360) < 10, "", LABELS["domain"])
    archive = draw(360, 2, 4 * draw.sigma, change=lift, attributes={"domain": domain})[0]
    archive.data["effect"][2::3, 3] = np.nan
    found = pr.rank(pr.Archive(archive.data), by="domain", **QUICK)
    assert np.ptp(found["score"].values[:, 0]) < 0.05 and not found["differs"].any()
    assert "not measured" in found["reason"].sel(domain="web", candidate="clicks").item()
    assert found.attrs["notes"][0].startswith("10 experiments have no domain")


def test_the_plot_marks_what_differs(ranking):
    panels = plots.groups.forests(ranking).axes
    marked = [np.asarray(panel.lines[-1].get_xdata()) for panel in panels]
    assert [np.isfinite(x).sum() for x in marked] == [0, 1, 0]
    assert np.nanmax(marked[1]) == ranking["score"].sel(domain="email", candidate="orders")


def test_mistakes_name_their_remedy(shop, past):
    for archive, by, message in [
        (shop, "team", "no attribute 'team'"),
        (shop, "experiment", "360 values"),
        (past, "period", "no attribute 'date'"),
        (shop.take(np.arange(0, 360, 3)), "domain", "takes two groups"),
    ]:
        with pytest.raises(pr.InputError, match=message):
            partition(archive, by)
    for options in ({"estimator": "ols_r"}, {"model": "bivariate"}):
        with pytest.raises(pr.InputError, match="model of its own"):
            pr.rank(shop, by="domain", **options)


def test_the_command(shop, ranking, tmp_path, monkeypatch):
    shop.save(path := tmp_path / "shop.nc")
    monkeypatch.setattr(pr.ranking, "rank", lambda *_, **__: ranking)

    def run(*words):
        return CliRunner().invoke(main, ["rank", str(path), "--by", "domain", *words])

    table = pd.read_csv(io.StringIO(run("--format", "csv").stdout)).query("differs")
    assert table[["domain", "candidate"]].values.tolist() == [["email", "orders"]]
    assert table["posterior"].item() == pytest.approx(ranking["score"][1, 0])
    assert json.loads(run("--format", "json").stdout)["groups"][1]["domain"] == "email"
    assert run().stdout.count(")*") == 1
    assert run("--estimator", "ols_r").exit_code == 2
