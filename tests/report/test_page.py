import shutil
from functools import partial
from unittest import mock

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.report import SECTIONS, plots, write_report
from proxyrank.report.blocks import Bullets

MARKUP = "転換 <img src=x onerror=alert(1)> $a_{b$ & " + "a_very_long_name_" * 4
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture(autouse=True, scope="module")
def brief_diagnosis():
    brief = partial(pr.diagnose, splits=3, resamples=100)
    with mock.patch("proxyrank.diagnostics.diagnose", brief):
        yield


@pytest.fixture(scope="module")
def report(tmp_path_factory, make_archive):
    """The page of an archive whose names are awkward, written by the command."""
    folder = tmp_path_factory.mktemp("report")
    make_archive(metrics=["<b>profit</b>", MARKUP, "a/b", "contrary"]).save(folder / "archive.nc")
    arguments = [folder / "archive.nc", "--model", "bivariate", "--out", folder / "report.html"]
    result = CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return folder / "report.html"


def test_page_holds_every_section_and_no_markup_of_the_users(report):
    page = report.read_text(encoding="utf-8")
    assert all(f"<h2>{title}</h2>" in page for title in SECTIONS)
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert "<b>profit</b>" not in page


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium or Chrome")
def test_page_in_a_browser_is_offline_and_fits_laptop_and_phone(report):
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
        for width, height in ((1280, 720), (390, 844)):
            page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
            requests, messages = [], []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.on("console", lambda message, seen=messages: seen.append(message.text))
            page.goto(report.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert (requests, messages) == ([report.as_uri()], [])
            assert MARKUP in page.inner_text("h1")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            shortlist = page.locator(".shortlist").bounding_box()
            assert shortlist["y"] + shortlist["height"] < height
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) >= 12
            assert min(widths) > 0


def test_page_that_cannot_tell_has_no_shortlist_and_takes_a_new_section(hopeless, tmp_path):
    sections = {"Mine": lambda case: ["a `name` & <i>", Bullets(case.archive.candidates)]}
    write_report(hopeless, tmp_path / "a.html", sections=sections, model="bivariate")
    first_screen, rest = (tmp_path / "a.html").read_text(encoding="utf-8").split("</header>")
    assert "Cannot tell" in first_screen
    assert "Shortlist" not in first_screen
    assert "<p>a <code>name</code> &amp; &lt;i&gt;</p>" in rest
    assert "<li>fair</li>" in rest


def test_posterior_of_another_archive_is_refused_and_the_old_page_kept(
    hopeless, posterior, tmp_path
):
    (path := tmp_path / "a.html").write_text("earlier")
    with pytest.raises(pr.InputError, match="another archive"):
        write_report(hopeless, path, posterior)
    assert path.read_text() == "earlier"


def test_shrinkage_matches_the_formula_for_one_draw(archive, posterior):
    one = posterior.isel(chain=[0], draw=[0])
    p = {n: v.item() for n, v in one["posterior"].to_dataset().sel(candidate="good").items()}
    sd, mean = np.array([p["sd"], p["north_star_sd"]]), np.array([p["mean"], p["north_star_mean"]])
    precision = np.linalg.inv(np.outer(sd, sd) * [[1, p["rho"]], [p["rho"], 1]])
    weight = np.linalg.inv(archive.estimates.covariance[3, 1::-1, 1::-1])
    pull = precision @ mean + weight @ archive.estimates.effect[3, 1::-1]
    found = pr.models.shrunken_effects(one, "good")["shrunken"][3]
    np.testing.assert_allclose(found, np.linalg.solve(precision + weight, pull))


def test_leaving_out_prefers_the_informative_candidate(posterior):
    table = pr.models.compare_models({"pair": posterior})
    assert list(table.index) == ["pair: good", "pair: contrary", "pair: fair"]
    assert (table["experiments"] == 40).all()
    # Five parameters, of which three shape the north star given the candidate.
    assert table["p"].between(1.5, 5).all()


def test_plots_of_many_candidates_show_the_leaders_and_leave_matplotlib_alone(posterior):
    names = [f"checkout_conversion_rate_{i:03d}_seven_day_window_winsorized" for i in range(300)]
    rho = np.random.default_rng(0).normal(np.linspace(-0.9, 0.9, 300), 0.01, (2, 50, 300))
    draws = xr.Dataset({"rho": (("chain", "draw", "candidate"), rho)}, {"candidate": names})
    many = xr.DataTree.from_dict({"/": xr.Dataset(attrs=posterior.attrs), "posterior": draws})
    before = dict(mpl.rcParams)
    for picture in (plots.ranking.rank_probabilities(many), plots.ranking.forest(pr.rank(many))):
        labels = [label.get_text() for label in picture.axes[0].get_yticklabels()]
        assert (labels[0], len(labels)) == ("…rate_299_seven…", 30)
        assert "30 of 300" in picture.axes[0].get_title()
    plots.checks.trace(posterior)
    assert not plt.get_fignums()
    assert {**mpl.rcParams, "backend": None} == {**before, "backend": None}
