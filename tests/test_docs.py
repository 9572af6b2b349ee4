"""The manual's code runs, and what it says of the results is true."""

import re
import runpy
import shlex
from functools import reduce
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank import estimators
from proxyrank.cli import main
from proxyrank.estimators import least_squares
from proxyrank.scoring import ESTIMATORS, Estimator

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")
def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pr.models, "keep_compiled_models", mock.Mock())
    printed = {}
    for line in "".join(blocks("tutorial.md", "sh")).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line)
        if program == "python":
            runpy.run_path(str(ROOT / words[0]))
        else:
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, result.stderr
            printed[words[0]] = " ".join(result.output.split())
    assert re.search(
        r"1 orders .* 2 complaints \(lower is better\) .* 3 visits .* 4 clicks", printed["rank"]
    )
    assert "points away from the good proxies" in printed["diagnose"]
    assert re.search(r"earned more than: [^.]*incumbent positive", printed["choose"])
    assert re.findall(r"% (ship|hold)", printed["predict"]) == ["hold", "ship", "hold"]
    assert "effect exceeds 1." in printed["predict"]

    names = {}
    exec("".join(blocks("tutorial.md", "python")), names)
    plain = pr.score(names["archive"], "ols_r").to_pandas()
    assert plain["clicks"] > plain["complaints"]
    assert names["ranking"]["p_best"].sel(candidate="orders") > 0.95
    assert names["predicted"]["decision"].values.tolist() == ["hold", "ship", "hold"]


def test_an_estimator_is_one_function_and_one_line(monkeypatch):
    function, line = blocks("architecture.md", "python")
    names = vars(least_squares).copy()
    exec(function, names)
    monkeypatch.setattr(least_squares, "weighted_r", names["weighted_r"], raising=False)
    entry = eval(f"{{{line}}}", {"Estimator": Estimator, "classical": estimators})
    rng = np.random.default_rng(0)
    effect, variance = rng.normal(size=(20, 2)), rng.uniform(0.1, 1, (20, 2))
    archive = pr.Archive.from_arrays(effect, variance=variance, metrics=["y", "x"], north_star="y")
    (yy, xy), (_, xx) = np.cov(effect.T, aweights=1 / variance[:, 0])
    with mock.patch.dict(ESTIMATORS, entry):
        assert pr.score(archive, "weighted_r").item() == pytest.approx(xy / np.sqrt(xx * yy))


def test_the_api_page_has_every_root_name_and_no_stale_one():
    listed = set(re.findall(r"`pr\.([\w.]+)", (ROOT / "docs/api.md").read_text("utf-8")))
    for name in listed:
        reduce(getattr, name.split("."), pr)
    assert {name.partition(".")[0] for name in listed} == set(pr.__all__)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
