"""Time `proxyrank report` beside metafor's single-candidate fits, on a simulated 262 × 69 archive.

Run: python benchmarks/report_speed.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from classical import in_r

from proxyrank import sim

if __name__ == "__main__":
    archive = sim.draw(sim.paper_world(), seed=1).archive
    fit = in_r("Rscript", "metafor", archive, 3)[1] / len(archive.candidates)
    print(f"metafor: {fit:.2f} s a fit")
    with tempfile.TemporaryDirectory() as folder:
        archive.save(Path(folder, "archive.nc"))
        program = Path(sys.executable).with_name("proxyrank")
        command = [program, "report", "archive.nc", "--out", "report.html"]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
        for name in ("first-ever report", "second report"):
            start = time.perf_counter()
            subprocess.run(
                command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            seconds = time.perf_counter() - start
            print(f"{name}: {seconds:.1f} s, or {seconds / fit:.1f} fits")
