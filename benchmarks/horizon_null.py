"""How often do A/A tests with cumulative readings claim a link between early and final effects?

    python benchmarks/horizon_null.py [--archives 200] [--chosen 40]

Archives of 60 tests take four kinds of unit in turn. `horizon` tries four days in each. The first
few also go straight to the model's verdict, as they would through `early_archive` and `choose`.
"""

import argparse

import pandas as pd

import proxyrank as pr

KINDS = [{"habit": habit, "at_once": at_once} for habit in (0, 0.6) for at_once in (False, True)]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--archives", type=int, default=200)
parser.add_argument("--chosen", type=int, default=40)
options, rows = parser.parse_args(), []
for seed in range(options.archives):
    table = pr.sim.draw_readings(60, 14, **KINDS[seed % 4], seed=1000 + seed)
    rows.append({"horizon": pr.horizon(table, days=[2, 4, 7, 10])["linked"].any().item()})
    if seed < options.chosen:
        archive = pr.planning.early_archive(table, None, 7)
        rows[-1]["verdict on day 7"] = pr.models.verdict(archive.estimates)["can_rank"]
        rows[-1]["uncorrected correlation on day 7"] = pr.score(archive, "ols_r").item()
print(pd.DataFrame(rows).astype(float).agg(["count", "sum", "mean"]).round(3).to_string())
