"""Time `proxyrank report` on simulated archives, once the sampler is compiled.

Run: python benchmarks/report_speed.py [SIZE ...] [--against CHECKOUT]

A size is 150x4, 262x69 or 2620x69. CHECKOUT is a clone at another commit, to time in the same run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = ["150x4", "262x69", "2620x69"]

# Each checkout writes the archive itself, since an older one cannot read a newer format.
DRAW = """
import sys
import proxyrank as pr
experiments, candidates = map(int, sys.argv[1].split("x"))
archive = pr.sim.draw(pr.sim.paper_world(), experiments, seed=1).archive
if candidates < len(archive.candidates):
    plain, kept = archive.data.drop_dims("composite"), archive.metrics[: 1 + candidates]
    archive = pr.Archive(plain.sel(metric=kept, other_metric=slice(1 + candidates)))
archive.save("archive.nc")
"""


def measure(checkout, size):
    """Seconds on the clock, seconds of CPU in all processes, and the largest process in GB."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"PYTHONPATH": str(checkout.resolve()), "JAX_COMPILATION_CACHE_DIR": folder}
        options = {"cwd": folder, "env": os.environ | variables, "stdout": subprocess.DEVNULL}
        subprocess.run([sys.executable, "-c", DRAW, size], check=True, **options)
        command = [sys.executable, "-m", "proxyrank", "report", "archive.nc", "--out", "page.html"]
        start = time.perf_counter()
        _, status, used = os.wait4(subprocess.Popen(command, **options).pid, 0)
    if status:
        raise SystemExit(f"the report failed in {checkout}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    memory = used.ru_maxrss * bytes_per_unit / 1e9
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, memory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--against", type=Path)
    given = parser.parse_args()
    for size in given.sizes:
        for checkout in filter(None, [Path(__file__).resolve().parents[1], given.against]):
            figures = "{:.1f} s, {:.1f} s of CPU, {:.2f} GB".format(*measure(checkout, size))
            print(f"{size} in {checkout}: {figures}", flush=True)
