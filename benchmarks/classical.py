"""Time the classical estimators beside R's metafor and deming, on a simulated 262 × 69 archive.

    python benchmarks/classical.py [--metafor RSCRIPT] [--deming RSCRIPT] [--grid]

Each RSCRIPT is an Rscript that has the package. `--grid` also times a whole study.
"""

import argparse
import resource
import subprocess
import tempfile
import time
import timeit
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import proxyrank as pr
from proxyrank import sim

METAFOR_CANDIDATES = 4


def in_r(rscript, package, archive, count):
    """The package's estimates for the first candidates, and its time scaled to all of them."""
    pairs = archive.estimates.pairs()._asdict()
    table = pd.DataFrame({name: values[:count].ravel() for name, values in pairs.items()})
    table["candidate"] = np.repeat(range(count), len(archive.experiments))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "pairs.csv"))
        command = [rscript, Path(__file__).with_name("classical_peers.R"), package, path]
        estimates, seconds = np.loadtxt(StringIO(subprocess.check_output(command, text=True))).T
    return estimates, np.median(seconds) * len(archive.candidates)


def median_time(work, repeat=15):
    return np.median(timeit.repeat(work, number=1, repeat=repeat))


def report(name, ours, peer, theirs, remark=""):
    times = f"{1e3 * ours:6.1f} ms   {peer:8} {1e3 * theirs:9,.0f} ms"
    print(f"{name:28} {times} {theirs / ours:9,.1f} times   {remark}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--metafor", default="Rscript")
    parser.add_argument("--deming", default="Rscript")
    parser.add_argument("--grid", action="store_true")
    options = parser.parse_args()
    threadpool_limits(1)
    world = sim.paper_world()
    archive = sim.draw(world, seed=0).archive

    rho, metafor = in_r(options.metafor, "metafor", archive, METAFOR_CANDIDATES)
    slopes, deming = in_r(options.deming, "deming", archive, len(archive.candidates))
    for name, peer, theirs, values in [
        ("re_rho", "metafor", metafor, rho),
        ("deming_slope", "deming", deming, slopes),
        ("deming_cov_slope", "deming", deming, None),  # R's deming takes no covariance
    ]:
        ours, remark = median_time(lambda name=name: pr.score(archive, name)), ""
        if values is not None:
            gap = np.abs(pr.score(archive, name).values[: len(values)] - values).max()
            remark = f"largest difference {gap:.0e}"
        report(name, ours, peer, theirs, remark)

    study = sim.Study(world, sizes=[world.size], replicates=50)
    replicate = median_time(lambda: study.run(progress=False), 3) / study.replicates
    report("a study's replicate", replicate, "metafor", metafor, "all estimators and losses")
    if options.grid:
        sizes, reliabilities = sim.grid_around(world)
        grid = sim.Study(world, sizes=sizes, reliabilities=reliabilities)
        seconds = timeit.timeit(grid.run, timer=time.process_time, number=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"5 sizes × 5 reliabilities × 200 replicates: {seconds:.0f} CPU s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
