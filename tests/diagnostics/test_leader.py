import numpy as np
import pandas as pd

from proxyrank import diagnostics
from proxyrank.diagnostics.findings import alerts

LABELS = {
    "domain": ["app", "email", "web"] * 100,
    "date": np.datetime64("2024-01-01") + np.arange(300),
}


def test_a_leader_that_works_backwards_in_one_area_is_named(draw):
    def reverse(true):
        true[1::3, 0] *= -1

    archive = draw(300, 0, 4 * draw.sigma, change=reverse, attributes=LABELS)[0]
    archive = archive.with_composites(pd.DataFrame({"orders": [2], "visits": [1]}, ["basket"]))
    found = diagnostics.leader_by_group(archive, np.array([0.3, 0.1, 0, 0.4]))
    (alert,) = alerts({"leader": found})
    assert alert.startswith("The leader, 'basket', fails where domain is 'email': its ρ there is -")


def test_an_even_archive_costs_no_fit(draw):
    found = diagnostics.leader_by_group(draw(300, 0, attributes=LABELS)[0], np.array([1, 0.4, 0]))
    assert found.attrs == {"leader": "orders", "checked": ["domain", "period"]}
    assert not found and not alerts({"leader": found})
