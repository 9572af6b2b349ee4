import numpy as np
import pytest

import proxyrank as pr
from proxyrank.decisions import Proxy

pytestmark = pytest.mark.filterwarnings("ignore::proxyrank.decisions.ProxyWarning")

TEAMS = np.tile(["search", "cart", "email", "offers"], 200)
DAYS = np.datetime64("2024-01-01") + np.arange(800)
LABELS = {"attributes": {"team": TEAMS, "date": DAYS}}


def reversing(rows):
    def change(true):
        true[rows, 0] *= -1

    return change


def test_nothing_ships_in_an_area_where_the_proxy_fails(draw, tmp_path):
    past = draw(800, 0, change=reversing(TEAMS == "offers"), **LABELS)[0]
    with pytest.warns(pr.decisions.ProxyWarning, match="fails where team is 'offers'"):
        pr.choose(past, quick=True).save(tmp_path / "proxy.json")
    proxy = Proxy.load(tmp_path / "proxy.json")
    (failure,) = proxy.failures
    assert (failure.attribute, failure.value, failure.tests) == ("team", "offers", 200)
    assert failure.delivered < 0 < failure.promised and failure.slope == pytest.approx(-1, abs=0.4)
    assert proxy.weights["orders"] == pytest.approx(0.3, abs=0.07)  # not halved by that area

    def large(true):
        true[:, 1] = 5

    new = draw(3, 1, change=large, attributes={"Team": ["cart", "Offers", ""]})[0]
    assert proxy.predict(new)["decision"].values.tolist() == ["ship", "cannot tell", "cannot tell"]
    assert proxy.predict(new)["mean"].isnull().values.tolist() == [False, True, False]
    assert proxy.predict(draw(1, 1, change=large)[0])["decision"] == "cannot tell"


def test_an_area_whose_launches_all_lose_fails(draw):
    def costly(true):
        true[TEAMS == "email", 0] -= 1.5

    assert [
        f.value for f in pr.choose(draw(800, 0, change=costly, **LABELS)[0], quick=True).failures
    ] == ["email"]


def test_an_area_where_the_main_metric_works_backwards_fails(draw):
    def change(true):
        true[TEAMS == "cart", 1] *= -1

    assert [
        f.value for f in pr.choose(draw(800, 0, change=change, **LABELS)[0], quick=True).failures
    ] == ["cart"]


def test_a_period_that_has_ended_is_left_out(draw):
    proxy = pr.choose(draw(800, 0, change=reversing(slice(200)), **LABELS)[0], quick=True)
    assert [(f.since, f.before) for f in proxy.failures] == [(None, str(DAYS[200]))]
    assert "ship" in proxy.predict(draw(10, 1)[0])["decision"]


def test_a_proxy_that_has_stopped_working_decides_nothing(draw):
    proxy = pr.choose(draw(800, 0, change=reversing(slice(600, None)), **LABELS)[0], quick=True)
    assert not proxy.established and f"--since {DAYS[600]}" in proxy.caveat


def test_a_noisier_or_stronger_area_is_no_failure(draw):
    def change(true):
        true[TEAMS == "email"] *= 2
        true[TEAMS == "cart"] *= 0.3

    assert not any(
        pr.choose(draw(800, s, change=change, **LABELS)[0], quick=True).failures for s in range(2)
    )
