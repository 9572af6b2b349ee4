"""The manual's code runs, and what it says of the results is true."""

import re
import runpy
import shlex
from functools import partial, reduce
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner

import proxyrank as pr
from proxyrank import estimators
from proxyrank.cli import main
from proxyrank.cli.fitting import fit
from proxyrank.estimators import least_squares
from proxyrank.ranking import ESTIMATORS, Estimator

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """A function that runs a page's commands, and gives the name, exit code and output of each."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pr.models, "keep_compiled_models", mock.Mock())

    def commands(page):
        for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
            program, *words = shlex.split(line)
            if program == "python":
                runpy.run_path(str(ROOT / words[0]))
            else:
                result = CliRunner().invoke(main, words, catch_exceptions=False)
                assert result.exit_code in ((0, 3) if words[0] == "check" else (0,)), result.stderr
                yield words[0], result.exit_code, " ".join(result.output.split())

    return commands


@pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")
def test_the_tutorial(follow):
    printed = {name: output for name, _, output in follow("tutorial.md")}
    assert re.search(r"-[\d.]+ × effect on complaints", printed["choose"])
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


def test_the_year(follow, monkeypatch, without_sampling):
    monkeypatch.setattr("proxyrank.cli.choose.fit", partial(fit, draws=100, rounds=1))
    Path("shop.toml").write_text(blocks("year.md", "toml")[0] + "backtest = false")  # to save time
    steps = list(follow("year.md"))
    first, again = (output for name, _, output in steps if name == "choose")
    assert "never where domain is 'promotions'" in first and "× effect on carts" in first
    assert "× effect on orders" in again and "× effect on carts" not in again
    predicted = next(output for name, _, output in steps if name == "predict")
    assert all(f"% {word}" in predicted for word in ("ship", "hold", "blocked"))
    assert "cannot tell the proxy fails where domain is 'promotions'" in predicted
    january, early, july = (step[1:] for step in steps if step[0] == "check")
    assert (january[0], early[0], july[0]) == (0, 0, 3)
    assert "The proxy holds" in january[1] and "no longer move" not in january[1]
    assert "Look in 'carts'" in early[1]
    assert "most to blame is 'carts'" in july[1]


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


def test_the_models_page_shows_the_models_own_code():
    source = (ROOT / "proxyrank/models/hierarchical/model.py").read_text("utf-8")
    assert blocks("models.md", "python")[0] in source
