"""One page, written by the command from unit rows with awkward names, in a real browser."""

import json
import re
import shutil
import subprocess
from collections import Counter
from functools import partial
from types import SimpleNamespace
from unittest import mock

import duckdb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

import proxyrank as pr
from proxyrank.cli import main
from proxyrank.ranking import CLASSICAL
from proxyrank.report import SECTIONS

STAR = "<b>profit</b>"
MARKUP = "転換 <img src=x onerror=alert(1)> `b` $a_{b$ & " + "a_very_long_name_" * 4
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
LAPTOP, PHONE = (1280, 720), (390, 844)
COST, IMMATURE = 0.25, 25

# An engineer's reading of the page: only its text and the raw rows go in.
APPLY_THE_RULE = r"""rows => {
  const text = document.querySelector('.rule').innerText;
  const terms = [...text.matchAll(/([+-][\d.e+-]+) × effect on (.*?)( \(lower is better\))?$/gm)];
  const mean = (test, arm, name) => {
    const units = rows.filter(row => row.experiment === test && row.arm === arm);
    return units.reduce((total, row) => total + row[name], 0) / units.length;
  };
  const composite = test => terms.reduce((total, [, weight, name]) =>
    total + weight * (mean(test, 'treatment', name) - mean(test, 'control', name)), 0);
  return {
    threshold: Number(text.match(/ship if composite > (\S+)/)[1]),
    composites: [...new Set(rows.map(row => row.experiment))].map(composite),
  };
}"""


def draw_rows(names, seed, units=60):
    rng = np.random.default_rng(seed)
    test, treated = np.repeat(np.arange(len(names)), units), np.arange(len(names) * units) % 2
    true = rng.normal(size=(len(names), 4))[test] * treated[:, None]
    values = true @ [[1, 1, 0, 0], [0.4, 0, 1, 0], [-0.6, 0, 0, 1], [0.7, 0, 0, 0]]
    rows = pd.DataFrame(values + rng.normal(9, 2, values.shape))
    rows.columns = [STAR, MARKUP, "a/b", "complaints"]
    arm = np.array(["control", "treatment"])[treated]
    return rows.assign(experiment=np.array(names)[test], arm=arm)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    past = draw_rows([f"past-{k:02}" for k in range(80)], 0)
    past.loc[past["experiment"] < f"past-{IMMATURE}", STAR] = np.nan
    archive = pr.summarize(past, north_star=STAR, lower_is_better=["complaints"])
    proxy = pr.choose(archive, quick=True)
    rows = draw_rows([f"new-{k:02}" for k in range(15)], 1)
    later = pr.summarize(rows, like=proxy)
    for name, saved in {"archive.nc": archive, "proxy.json": proxy, "later.nc": later}.items():
        saved.save(folder / name)
    path = folder / "report.html"
    arguments = [folder / "archive.nc", "--out", path, "--proxy", folder / "proxy.json"]
    arguments += ["--matured", folder / "later.nc", "--cost", COST, "--incumbent", "a/b"]
    arguments += ["--workers", 1, "--format", "json"]
    with mock.patch("proxyrank.models.fit", partial(pr.models.fit, draws=60, rounds=1)):
        result = CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    document = json.loads(result.stdout)
    return SimpleNamespace(path=path, proxy=proxy, rows=rows, later=later, document=document)


@pytest.fixture(scope="module")
def visit(report):
    if CHROMIUM is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:

        def opened(size=LAPTOP):
            page = browser.new_page(viewport={"width": size[0], "height": size[1]}, offline=True)
            page.events = []
            page.on("request", lambda request: page.events.append(request.url))
            page.on("console", lambda message: page.events.append(message.text))
            page.goto(report.path.as_uri())
            return page

        yield opened


def test_page_holds_every_section_and_no_markup_of_the_users(report):
    page = report.path.read_text(encoding="utf-8")
    assert all(f"<h2>{title}</h2>" in page for title in SECTIONS.keys() - {"More tests"})
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert STAR not in page
    assert "<code>b</code>" not in page


@pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")
def test_the_displayed_rule_gives_the_proxys_composite_and_threshold(report, visit):
    page = visit()
    found = page.evaluate(APPLY_THE_RULE, report.rows.to_dict("records"))
    expected = report.proxy.predict(report.later)["composite"].values
    assert report.proxy.weights["complaints"] < -0.2
    # The page rounds to four digits.
    np.testing.assert_allclose(found["composites"], expected, atol=1e-3)
    assert found["threshold"] == pytest.approx(report.proxy.threshold(COST).value, rel=5e-4)
    assert found["threshold"] != pytest.approx(report.proxy.threshold().value, abs=0.1)

    with duckdb.connect() as warehouse:
        warehouse.register("units", report.rows)
        queried = warehouse.sql(page.inner_text(".query")).df().sort_values("experiment")
    np.testing.assert_allclose(queried["composite"], expected)


def test_the_first_screen_and_the_json_give_the_same_answer(report, visit):
    document, first = report.document, visit().inner_text("header")
    assert document["action"] == "use"
    assert document["counts"] == {"tests": 80, "comparisons": 80, "used": 55, "invalid": 0}
    assert "80 tests · 80 comparisons of a treatment with its control, 55 used" in first
    assert document["check"]["status"] == "holds"
    assert "The proxy holds: 15 matured tests" in first
    assert document["rule"]["formula"] == pytest.approx(report.proxy.formula.to_dict())
    (backtest,) = document["backtests"]
    own = next(row for row in backtest["rows"] if row["rule"] == "composite above threshold")
    assert backtest["cost"] == COST
    gained = f"{round(own['ships'])} launches for a total gain in {STAR!r} of "
    assert f"{gained}{own['total_return']:.3g}," in first
    assert "today's metric, 'a/b'" in first
    assert first.count(f"{document['rule']['quality']['mean']:.2f}") >= 2
    assert "complaints (lower is better)" in first


def test_tables_mark_directions_group_the_ledger_and_explain_estimators(visit):
    rows = visit().eval_on_selector_all(
        ".figures tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    assert ["the north star has not matured", "not used", str(IMMATURE)] in [r[:3] for r in rows]
    cells = Counter(cell for row in rows for cell in row)
    assert (cells["complaints"], cells["complaints (lower is better)"] > 5) == (0, True)
    assert {row[0] for row in rows if len(row) == 4 and row[1].endswith(".")} >= set(CLASSICAL)
    (scores,) = [r for r in rows if r[0] == MARKUP and len(r) == 2 + len(CLASSICAL)]
    assert re.fullmatch(r"0\.\d+\s\(1\)", scores[1])


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_page_is_offline_and_fits_the_screen(report, visit, size):
    page, (width, height) = visit(size), size
    assert page.evaluate("document.documentElement.scrollHeight") < 8000
    answer = page.locator(".answer" if size == LAPTOP else ".headline").bounding_box()
    assert answer["y"] + answer["height"] < height
    assert MARKUP in page.inner_text(".shortlist")

    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert page.events == [report.path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert len(scales) >= 12
    assert 0.85 < min(scales) <= max(scales) < 1.1  # so 8 points are at least 9 pixels

    wide = page.locator(".scroll:has(.wide)").first
    wide.evaluate("box => { box.scrollIntoView(); box.scrollLeft = 999 }")
    assert wide.locator("td").first.bounding_box()["x"] == pytest.approx(wide.bounding_box()["x"])
    assert page.locator("nav").bounding_box()["y"] == 0


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_a_printed_page_holds_every_table_row(visit, tmp_path):
    def letters(text):
        return re.sub(r"[^0-9A-Za-z.]", "", text.replace("ﬁ", "fi").replace("ﬂ", "fl"))

    page = visit()
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = ["pdftotext", "-raw", tmp_path / "report.pdf", "-"]
    printed = letters(subprocess.run(command, capture_output=True, check=True).stdout.decode())
    rows = Counter(map(letters, page.locator("tbody tr").all_text_contents()))
    assert page.locator("details:not([open]) .long").count()
    assert rows.total() > 100
    assert [row for row, count in rows.items() if printed.count(row) < count] == []
