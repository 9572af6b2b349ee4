import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import proxyrank as pr
from proxyrank import storage

METRICS = ["orders/visit", "profit", "注文数"]


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 3, 5))
    return rng.normal(size=(6, 3)), root @ root.mT


def build(effect, covariance, **options):
    return pr.Archive.from_arrays(
        effect, covariance, metrics=METRICS, north_star="profit", **options
    )


def test_level_follows_what_is_known(arrays):
    effect, covariance = arrays
    assert build(effect, covariance).level == "full"
    covariance[:, 0, 2] = covariance[:, 2, 0] = np.nan
    assert build(effect, covariance).level == "pairs"
    assert build(effect, np.where(np.eye(3), covariance, np.nan)).level == "variances"


def test_kernels_see_the_north_star_first(arrays):
    effect, covariance = arrays
    pairs = build(effect, covariance).estimates.pairs(standardized=False)
    np.testing.assert_array_equal(pairs.x, effect[:, [0, 2]].T)
    np.testing.assert_array_equal(pairs.y[1], effect[:, 1])
    np.testing.assert_array_equal(pairs.c[1], covariance[:, 2, 1])


def test_an_unusable_cell_costs_only_itself(arrays):
    effect, covariance = arrays
    covariance[1, 0, 0] = np.nan
    covariance[2, 2, 2] = 0
    archive = build(effect, covariance)
    assert archive.effect.isnull().sum() == 2
    assert archive.exclusions[["experiment", "metric"]].values.tolist() == [
        ["2", "orders/visit"],
        ["3", "注文数"],
    ]


def test_placeholders_under_missing_cells_are_ignored(arrays):
    effect, covariance = arrays
    effect[3, 0] = np.nan
    clean = build(effect, covariance)
    covariance[3, 0] = covariance[3, :, 0] = -999
    xr.testing.assert_identical(build(effect, covariance).data, clean.data)


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ((4, 0, 0), -0.2, "variance of 'orders/visit' in experiment '5' is -0.2"),
        ((4, 0, 2), 99.0, "'orders/visit' in experiment '5'.*within ±1"),
        ((4, 0, 2), 0.001, "symmetric"),
    ],
)
def test_impossible_numbers_are_refused_by_place(arrays, cell, value, message):
    effect, covariance = arrays
    covariance[cell] = value
    with pytest.raises(pr.InputError, match=message):
        build(effect, covariance)


def test_unknown_north_star_and_too_few_experiments(arrays):
    with pytest.raises(ValueError, match="'revenue' is not among the metrics"):
        pr.Archive.from_arrays(*arrays, metrics=METRICS, north_star="revenue")
    with pytest.raises(ValueError, match="too few experiments"):
        build(*arrays).take([0, 1]).check_rankable()


def test_composites_follow_from_their_weights(arrays):
    effect, covariance = arrays
    effect[0, 2] = np.nan
    weights = pd.DataFrame(
        {"orders/visit": [1.0, 2.0], "注文数": [-3.0, 0]}, index=["gap", "twice"]
    )
    archive = build(effect, covariance).with_composites(weights)
    w = np.array([1, 0, -3])
    np.testing.assert_allclose(archive.effect.sel(metric="gap"), effect @ w)
    np.testing.assert_allclose(archive.variance.sel(metric="gap")[1:], (covariance @ w @ w)[1:])
    np.testing.assert_allclose(archive.effect.sel(metric="twice"), 2 * effect[:, 0])


@pytest.mark.parametrize("excluded", [False, True])
def test_round_trip(arrays, tmp_path, excluded):
    effect, covariance = arrays
    if excluded:
        covariance[1, 0, 0] = np.nan
    archive = (
        build(
            effect,
            covariance,
            experiments=["007", "NA", "12e3", "null", "7", ""],
            attributes={"date": pd.date_range("2024-01-01", periods=6)},
            settings={"pooled": True, "salt": None},
        )
        .with_folds([effect, -effect], [covariance, covariance])
        .with_composites(pd.DataFrame({"注文数": [2.0]}, index=["double"]))
    )
    archive.save(tmp_path / "a.nc")
    loaded = pr.Archive.load(tmp_path / "a.nc")
    xr.testing.assert_equal(loaded.data, archive.data)
    assert loaded.settings == {"pooled": True, "salt": None}
    assert loaded.candidates == archive.candidates
    assert len(loaded.exclusions) == excluded


def test_a_later_format_is_refused(arrays, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(storage.FORMAT_VERSIONS, "archive", storage.FORMAT_VERSIONS["archive"] + 1)
        build(*arrays).save(tmp_path / "a.nc")
    with pytest.raises(ValueError, match="Upgrade"):
        pr.Archive.load(tmp_path / "a.nc")


def test_a_failed_save_keeps_the_earlier_file(arrays, tmp_path):
    archive = build(*arrays)
    archive.save(tmp_path / "a.nc")
    with pytest.raises(TypeError):
        pr.Archive(archive.data.assign_attrs(bad={})).save(tmp_path / "a.nc")
    assert [p.name for p in tmp_path.iterdir()] == ["a.nc"]
    assert pr.Archive.load(tmp_path / "a.nc").candidates == archive.candidates


def test_the_design_follows_its_experiments(arrays):
    sizes = {"treatment_units": [5, 100, 100, 40, 40, 40], "control_units": [7, 300, 300, 9, 9, 9]}
    archive = build(*arrays, attributes=sizes | {"parent": list("abbccd")})
    welch = stats.ttest_ind(
        *(stats.zscore(np.arange(n), ddof=1) for n in (100, 300)), equal_var=False
    )
    taken = archive.estimates.take(np.array([[0, 1], [5, 2]]))
    np.testing.assert_allclose(taken.degrees_of_freedom, [[10, welch.df], [47, welch.df]])
    assert taken[1].expanded.parent.tolist() == [3, 1]
    assert taken[0].control_share == pytest.approx([5 / 12, 1 / 4])
    assert build(*arrays).estimates.degrees_of_freedom is None


def test_a_notebook_shows_metrics_as_measured_and_what_was_left_out(arrays):
    effect, covariance = arrays
    covariance[1, 0, 0] = 0
    names = ["<b>", "<i>", *"cdef"]
    page = build(
        effect, covariance, experiments=names, settings={"lower_is_better": ["profit"]}
    )._repr_html_()
    assert "6 comparisons" in page and "the metric is constant" in page
    assert f"<td>{-np.median(effect[:, 1]):.3g}</td>" in page
    assert "&lt;i&gt;" in page and "<i>" not in page


def test_too_few_experiments_gives_the_count_and_the_reason(arrays):
    effect, covariance = arrays
    covariance[:5, 1, 1] = 0
    with pytest.raises(pr.InputError, match=r"usable in 1, of 6, .* the metric is constant"):
        build(effect, covariance).check_rankable()
