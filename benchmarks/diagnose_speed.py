"""Processor time of `diagnose` on a simulated 262 × 69 archive with folds, dates and domains.

Run: python benchmarks/diagnose_speed.py
"""

import time

from threadpoolctl import threadpool_limits

import proxyrank as pr

if __name__ == "__main__":
    archive, diagnose = pr.sim.draw(pr.sim.paper_world(), seed=1).archive, pr.diagnose
    with threadpool_limits(1):
        start = time.process_time()
        diagnose(archive)
        print(f"diagnose: {time.process_time() - start:.1f} s")
