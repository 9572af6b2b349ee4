"""How often the 95% intervals from `summarize` hold the true effect, on simulated units.

Each case is 4,000 experiments, so a rate has a standard error of 0.0034.
"""

import numpy as np
import pandas as pd

import proxyrank as pr

EXPERIMENTS = 4000
rng = np.random.default_rng(0)


def design(per_arm):
    """Experiments with two arms, and a skewed level of activity with mean 1."""
    row = np.arange(EXPERIMENTS * 2 * per_arm)
    rows = pd.DataFrame({"experiment": row // (2 * per_arm), "arm": row % 2})
    return rows, row % 2, rng.gamma(2, 0.5, len(row))


def summarize(rows, **options):
    return pr.summarize(rows, control=0, north_star="y", folds=1, progress=False, **options)


def report(name, archive, truth, metric="y"):
    z = (
        ((archive.effect - truth) / np.sqrt(archive.variance))
        .sel(metric=metric)
        .dropna("experiment")
    )
    print(f"{name:52} {float((abs(z) < 1.96).mean()):.3f}  of {z.size}", flush=True)


def orders_per_visit(rows, treated, activity):
    visits = 1 + rng.poisson(4 * activity)
    appetite = rng.beta(2, 8, len(rows)) * (1 + 0.1 * treated)  # mean 0.2, then 0.22
    return rows.assign(visits=visits, orders=rng.binomial(visits, appetite))


RATIO = {"ratios": {"y": ("orders", "visits")}}

rows, treated, activity = design(300)
y = activity * (1 + 0.2 * treated) + rng.normal(0, 0.5, len(rows))
before = activity + rng.normal(0, 0.4, len(rows))
report("difference in means", summarize(rows.assign(y=y)), 0.2)
report("relative lift", summarize(rows.assign(y=y), relative=True), 0.2)
report("relative lift, negative baseline", summarize(rows.assign(y=y - 3), relative=True), 0.1)
report("ratio", summarize(orders_per_visit(rows, treated, activity), **RATIO), 0.02)
lifts = summarize(orders_per_visit(rows, treated, activity), **RATIO, relative=True)
report("relative lift of a ratio", lifts, 0.1)

adjusted, cuped = rows.assign(y=y, before=before), {"covariates": {"y": "before"}}
report("CUPED", summarize(adjusted, **cuped), 0.2)
report("CUPED, relative lift", summarize(adjusted, **cuped, relative=True), 0.2)
adjusted["before"] = adjusted["before"].where(rng.random(len(rows)) > 0.3)
report("CUPED, 30% of the covariate missing", summarize(adjusted, **cuped), 0.2)

heavy = rows.assign(y=rng.lognormal(0, 1.5, len(rows)))
report("winsorised at 0.99, no effect", summarize(heavy, winsorize={"y": 0.99}), 0)

# The variance of a difference between two metrics is right only if their covariance is.
a, b = (np.where(rng.random(len(rows)) < 0.3, np.nan, values) for values in (y, before))
gappy = summarize(rows.assign(y=y, a=a, b=b))
gappy = gappy.with_composites(pd.DataFrame({"a": [1], "b": [-1]}, ["a - b"]))
report("difference of two metrics, each 30% missing", gappy, 0.2, "a - b")

for per_arm in (300, 100, 30, 10):
    stores, treated, activity = design(per_arm)
    store = np.repeat(stores.index, 1 + rng.poisson(4 * rng.gamma(2, 0.5, len(stores))))
    y = activity[store] + 0.2 * treated[store] + rng.normal(0, 1, len(store))
    rows = stores.iloc[store].assign(y=y, store=store)
    report(f"{per_arm} clusters an arm", summarize(rows, cluster="store"), 0.2)
report("the same rows with clusters ignored", summarize(rows.drop(columns="store")), 0.2)

rows, treated, activity = design(10)
report("10 units an arm", summarize(rows.assign(y=activity + 0.2 * treated)), 0.2)

# The treatment's share rises from a tenth to a half, as the metric rises by 1.5 in both arms.
rows, late, activity = design(300)
treated = rng.random(len(rows)) < np.where(late, 0.5, 0.1)
rows = rows.assign(arm=treated.astype(int), y=activity + 1.5 * late + 0.2 * treated, late=late)
report("a changed split, with strata", summarize(rows, strata=["late"]), 0.2)
report("a changed split, pooled", summarize(rows, metrics=[]), 0.2)
