"""`summarize` beside DuckDB's grouped `covar_samp`, on the same simulated files and cores.

    python benchmarks/summarize_speed.py [CASE ...]

DuckDB computes each arm's count, means and covariances. `summarize` also hashes units into two
folds, looks for repeated units, and builds the archive. Imports are not timed. Times at 15
metrics are the best of two. CPU time is given too, since it depends less on the machine's load.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations_with_replacement
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from proxyrank import summarize

EXPERIMENTS = 200
CASES = {
    "15": {"metrics": 15, "rows": 10_000_000},
    "70": {"metrics": 70, "rows": 2_000_000},
    "15-shuffled": {"metrics": 15, "rows": 8_000_000, "shuffled": True},
    "70-shuffled": {"metrics": 70, "rows": 2_000_000, "shuffled": True},
    "15-nulls": {"metrics": 15, "rows": 8_000_000, "nulls": 0.1},
    "70-nulls": {"metrics": 70, "rows": 2_000_000, "nulls": 0.1},
    "15-csv": {"metrics": 15, "rows": 4_000_000, "csv": True},
}
MEMORY_CASES = {"memory-15": 15, "memory-70": 70}


def write_units(path, metrics, rows, shuffled=False, nulls=0.0, csv=False, ids=True):
    """Half the metrics are continuous, and half are counts. Arms alternate at random."""
    rng = np.random.default_rng(0)
    experiment = np.arange(rows) * EXPERIMENTS // rows
    names = pa.array([f"test-{k:03}" for k in range(EXPERIMENTS)])
    columns = {
        "experiment": names.take(rng.permutation(experiment) if shuffled else experiment),
        "arm": pa.array(["control", "new"]).take(rng.integers(2, size=rows)),
    }
    if ids:
        columns["unit"] = rng.permutation(rows) + 10**7
    activity = rng.exponential(size=rows)
    for m in range(metrics):
        values = activity + 3 * rng.random(rows)
        values = values.astype(int) if m % 2 else values.round(2) if csv else values
        columns[f"m{m}"] = pa.array(values, mask=rng.random(rows) < nulls if nulls else None)
    (pyarrow.csv.write_csv if csv else pq.write_table)(pa.table(columns), path)


def with_duckdb(path, metrics):
    pairs = combinations_with_replacement(range(metrics), 2)
    terms = [f"avg(m{m})" for m in range(metrics)] + [f"covar_samp(m{i}, m{j})" for i, j in pairs]
    query = f"SELECT experiment, arm, count(*), {', '.join(terms)} FROM '{path}' GROUP BY 1, 2"
    return duckdb.connect().execute(query).fetchall()


def timed(work):
    """Elapsed and CPU seconds."""
    start = np.array([time.perf_counter(), time.process_time()])
    work()
    return [time.perf_counter(), time.process_time()] - start


def race(name, folder):
    case = CASES[name]
    path = folder / ("units.csv" if case.get("csv") else "units.parquet")
    write_units(path, **case)
    ours, theirs = np.min(
        [
            (
                timed(lambda: summarize(path, north_star="m0", unit="unit", progress=False)),
                timed(lambda: with_duckdb(path, case["metrics"])),
            )
            for _ in range(2 if case["metrics"] < 70 else 1)
        ],
        axis=0,
    )
    millions = case["rows"] / 1e6
    print(
        f"{name:12} summarize {millions / ours[0]:5.2f} M rows/s, "
        f"DuckDB {millions / theirs[0]:5.2f}: {theirs[0] / ours[0]:.1f} times as fast, "
        f"{theirs[1] / ours[1]:.1f} by CPU time",
        flush=True,
    )


def memory(name, folder):
    """The command's peak memory on 100 million shuffled rows: one file under 100 names."""
    with ProcessPoolExecutor(1) as apart:  # a child's peak would include this process's
        apart.submit(
            write_units, folder / "0", MEMORY_CASES[name], 10**6, shuffled=True, ids=False
        ).result()
    for copy in range(1, 100):
        (folder / str(copy)).hardlink_to(folder / "0")
    metrics = ",".join(f"m{m}" for m in range(MEMORY_CASES[name]))
    command = [Path(sys.executable).with_name("proxyrank"), "summarize", folder, "--north-star"]
    command += ["m0", "--metrics", metrics, "--out", folder / "archive.nc"]
    start = time.perf_counter()
    usage = os.wait4(subprocess.Popen(command).pid, 0)[2]
    print(f"{name:12} {usage.ru_maxrss / 1024:.0f} MB, {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*MEMORY_CASES, *CASES]:
        with TemporaryDirectory() as scratch:
            (race if name in CASES else memory)(name, Path(scratch))
