"""Simulate the customer rows that docs/year.md uses, and write them to the current folder.

    python examples/shop_year.py

past.csv has two years of finished tests. january.csv and july.csv have the next year's two halves,
once their profit is known, and early.csv has the second half before it is.

In promotions, what wins carts and orders loses profit. From July, most changes push customers to
add to the cart, and to do nothing more.
"""

import numpy as np
import pandas as pd

CUSTOMERS = 600
DOMAINS = ["checkout", "search", "email", "promotions"]

rng = np.random.default_rng(0)


def ab_test(number, gamed):
    """A change moves the wish to buy, which earns profit, and attention, which does not."""
    wish, attention = rng.normal(0, 0.08, 2)
    domain = DOMAINS[number % 4]
    push = 0.25 * (gamed and rng.random() < 0.7)
    treated = rng.random(CUSTOMERS) < 0.5
    activity = rng.gamma(4, 1 / 4, CUSTOMERS)

    def rate(base, lift):
        return base * activity * np.exp(lift * treated)

    margin = -wish if domain == "promotions" else wish
    columns = {
        "test": f"test-{number:03}",
        "date": str(np.datetime64("2023-01-02") + 7 * number // 2),
        "domain": domain,
        "group": np.where(treated, "B", "A"),
        "customer": np.arange(CUSTOMERS),
        "carts": rng.poisson(rate(8, wish + push + rng.normal(0, 0.01))),
        "orders": rng.poisson(rate(1, wish + rng.normal(0, 0.02))),
        "visits": rng.poisson(rate(12, wish / 4 + attention)),
        "complaints": rng.poisson(rate(0.5, rng.normal(0, 0.1))),
        "profit": (rate(100, margin) * rng.gamma(5, 1 / 5, CUSTOMERS)).round(2),
    }
    return pd.DataFrame(columns)


for name, numbers in {
    "past": range(208),
    "january": range(208, 260),
    "july": range(260, 312),
}.items():
    rows = pd.concat(ab_test(number, name == "july") for number in numbers)
    rows.to_csv(f"{name}.csv", index=False)
rows.drop(columns="profit").to_csv("early.csv", index=False)
print("Wrote past.csv, january.csv, july.csv and early.csv.")
