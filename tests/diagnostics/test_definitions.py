import numpy as np
import pytest

import proxyrank as pr
from proxyrank import diagnostics

DAYS = np.datetime64("2024-01-01") + np.arange(240)


def make(seed=0, unit=1, error_correlation=0.4, sign=1):
    """Later experiments are larger. The arguments hold from 2024-05-30."""
    rng, late = np.random.default_rng(seed), np.arange(240)[:, None] >= 150
    true = 3 * rng.multivariate_normal(np.zeros(4), 0.3 * np.eye(4) + 0.7, 240)
    se = np.where(late, 0.5, 1) * rng.lognormal(0, 0.5, (240, 1)) * rng.lognormal(0, 0.1, (240, 4))
    r = np.where(late, error_correlation, 0.4) + rng.normal(0, 0.03, (240, 4))
    r[:, 0] = 1
    error = r * rng.standard_normal((240, 1)) + np.sqrt(1 - r**2) * rng.standard_normal((240, 4))
    effect = (true * np.where(late, sign, 1) + se * error) * np.where(late, unit, 1)
    se *= np.where(late, unit, 1)
    labels = {"metrics": list("yabc"), "north_star": "y", "attributes": {"date": DAYS}}
    archive = pr.Archive.from_arrays(effect, r * se * se[:, :1], variance=se**2, **labels)
    return archive.take(rng.permutation(240))


@pytest.mark.parametrize(
    ("change", "sign", "metric"),
    [
        ({"unit": [1, 1, 1.6, 1]}, "standard error", "b"),
        ({"unit": [0.5, 1, 1, 1]}, "standard error", "y"),
        ({"error_correlation": [1, 0.1, 0.4, 0.4]}, "error correlation", "a"),
        ({"error_correlation": 0.1}, "error correlation", "y"),
        ({"sign": [1, 1, 1, -1]}, "link", "c"),
    ],
)
def test_a_change_is_found_dated_and_blamed_on_its_metric(change, sign, metric):
    found = diagnostics.definition_changes(make(**change))
    steps = found.to_dataframe().query("changed")
    assert steps.index.tolist() == [(sign, metric)]
    assert abs(np.datetime64(steps["day"].item()) - DAYS[150]) <= np.timedelta64(10, "D")
    (alert,) = diagnostics.definition_alerts(found)
    assert alert.startswith(f"The definition of {metric!r} seems to have changed")


def test_growing_experiments_are_no_change_of_definition():
    assert not any(diagnostics.definition_changes(make(s))["changed"].any() for s in range(20))
