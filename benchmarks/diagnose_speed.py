"""Time `diagnose` beside metafor's single-candidate fits, on a simulated 262 × 69 archive.

Run: python benchmarks/diagnose_speed.py
"""

import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

import proxyrank as pr

METAFOR = """
suppressMessages(library(metafor))
d <- read.csv(commandArgs(TRUE))
V <- bldiag(Map(function(vx, c, vy) matrix(c(vx, c, c, vy), 2), d$vx, d$c, d$vy))
long <- data.frame(effect = c(rbind(d$x, d$y)), metric = c("x", "y"), k = rep(d$k, each = 2))
for (sparse in c(FALSE, TRUE)) cat(median(replicate(3, system.time(rma.mv(
  effect, V, mods = ~ metric - 1, random = ~ metric | k, struct = "UN", data = long, sparse = sparse
))[["elapsed"]])), "")
"""

if __name__ == "__main__":
    archive = pr.sim.draw(pr.sim.paper_world(), seed=1).archive
    first = {name: values[0] for name, values in archive.estimates.pairs()._asdict().items()}
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "fit.R"), Path(folder, "pairs.csv")
        script.write_text(METAFOR)
        pd.DataFrame(first).to_csv(table, index_label="k")
        dense, sparse = map(float, subprocess.check_output(["Rscript", script, table]).split())
    with threadpool_limits(1):
        start = time.perf_counter()
        pr.diagnose(archive)
        ours = time.perf_counter() - start
    print(f"diagnose: {ours:.1f} s")
    for name, fit in (("as it comes", dense), ("with sparse = TRUE", sparse)):
        print(f"metafor {name}: {fit:.2f} s a fit, so diagnose costs {ours / fit:.1f} fits")
