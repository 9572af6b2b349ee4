import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import proxyrank as pr
from proxyrank.report import plots
from proxyrank.report.plots.style import labels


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


def test_a_composites_shrunken_effects_are_those_of_its_parts(archive):
    weights = pd.DataFrame({"good": [2.0], "fair": [-1.0]}, ["mix"])
    with pytest.warns(pr.models.ConvergenceWarning):
        fitted = pr.fit(archive.with_composites(weights), draws=30, rounds=1)
    good, fair, mix = (pr.models.shrunken_effects(fitted, name) for name in ("good", "fair", "mix"))
    stored = fitted["shrunken_effects"]["mean"].sel(metric=["good", "profit"])
    np.testing.assert_allclose(good["shrunken"], stored)
    parts = 2 * good["shrunken"].values[:, 0] - fair["shrunken"].values[:, 0]
    np.testing.assert_allclose(mix["shrunken"][:, 0], parts)
    np.testing.assert_allclose(good["error"], archive.estimates.covariance[:, 1::-1, 1::-1])


@pytest.mark.parametrize(
    ("plot", "keys"),
    [
        ("trace", ["chain 0", "chain 1", "chain 2", "chain 3"]),
        ("prior_against_posterior", ["prior", "posterior"]),
        ("energy", ["energy", "its change from draw to draw"]),
    ],
)
def test_checks_have_axis_labels_and_a_key_in_the_colours_of_their_lines(posterior, plot, keys):
    picture = getattr(plots.checks, plot)(posterior)
    (legend,) = picture.legends
    assert [text.get_text() for text in legend.get_texts()] == keys
    assert picture.axes[0].get_ylabel()
    assert picture.axes[-1].get_xlabel()
    lines = picture.axes[-1].lines[: len(keys)]
    for line, key in zip(lines, legend.legend_handles, strict=True):
        assert mpl.colors.same_color(line.get_color(), key.get_color())


def test_long_names_stay_apart_beside_one_that_is_unlike_them():
    names = [f"checkout_funnel_{word}_per_customer_seven_day_window" for word in ("orders", "taps")]
    assert labels([*names, "visits"]) == ["…unnel_orders_per_…", "…unnel_taps_per_…", "visits"]
