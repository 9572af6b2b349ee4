"""Simulate the customer rows that docs/tutorial.md uses, and write them to the current folder.

    python examples/customers.py

past.csv has 150 finished A/B tests, with each customer's profit over the following year. new.csv
has three tests that have only just ended, so their profit is not known yet.
"""

import numpy as np
import pandas as pd

CUSTOMERS = 2000
NEW = {"faster-checkout": (0.10, 0.0), "bigger-banners": (-0.05, 0.10), "new-font": (0.01, 0.0)}

rng = np.random.default_rng(0)


def ab_test(name, loyalty, attention):
    """A change moves loyalty, which earns profit, and attention, which does not."""
    treated = rng.random(CUSTOMERS) < 0.5
    # Busy customers do more of everything, so all the metrics share sampling error.
    activity = rng.gamma(2, 1 / 2, CUSTOMERS)

    def rate(base, lift):
        return base * activity * np.exp(lift * treated)

    orders = rng.poisson(rate(3, loyalty + rng.normal(0, 0.01)))
    columns = {
        "test": name,
        "group": np.where(treated, "B", "A"),
        "customer": np.arange(CUSTOMERS),
        "orders": orders,
        "visits": rng.poisson(rate(10, loyalty / 2 + attention + rng.normal(0, 0.03))),
        "clicks": rng.poisson(rate(40, attention)),
        "complaints": rng.poisson(rate(1, -loyalty + rng.normal(0, 0.08))),
        "profit": (rate(100, loyalty) * rng.gamma(3, 1 / 3, CUSTOMERS)).round(2),
    }
    return pd.DataFrame(columns)


past = [ab_test(f"test-{k:03}", *rng.normal(0, (0.05, 0.04))) for k in range(150)]
pd.concat(past).to_csv("past.csv", index=False)
new = [ab_test(name, *lifts) for name, lifts in NEW.items()]
pd.concat(new).drop(columns="profit").to_csv("new.csv", index=False)
print("Wrote past.csv and new.csv.")
