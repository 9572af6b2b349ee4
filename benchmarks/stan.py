"""Time the posterior models beside CmdStan's bivariate model, looped over the candidates.

    python benchmarks/stan.py [--cmdstan FOLDER] [--worlds paper ...]

The model and the simulated worlds are in `judges/`. Stan runs 4 chains of 500 + 500
for each candidate, on every core. Reading its output is not timed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import proxyrank as pr

JUDGES = Path(__file__).resolve().parent / "judges"
WORLDS = ["paper", "varying covariances", "no composites"]

# A small parent of its own, because a child's peak memory starts from that of its parent.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)"""


def timed(work, *args, **options):
    start = time.perf_counter()
    return work(*args, **options), time.perf_counter() - start


def compile_stan(cmdstan, source, folder):
    program = Path(shutil.copy(source, folder)).with_suffix("")
    command = ["make", "STANCFLAGS=--O1", program]
    subprocess.run(command, cwd=cmdstan, check=True, stdout=subprocess.DEVNULL)
    return program


def run_stan(program, archive):
    """Draws of ρ (candidate, chain, draw), and the seconds that sampling took."""
    commands, folder = [], program.parent
    for j, (x, y, vx, vy, c) in enumerate(zip(*archive.estimates.pairs(), strict=True)):
        sx, sy = x.std(), y.std()
        data = {"x": x / sx, "y": y / sy, "vx": vx / sx**2, "vy": vy / sy**2, "cxy": c / sx / sy}
        (folder / f"{j}.json").write_text(json.dumps({"K": len(x), **data}, default=list))
        arguments = (
            f"sample num_chains=4 num_warmup=500 num_samples=500 random seed={j + 1} "
            f"data file={j}.json output file={j}.csv refresh=0"
        )
        commands.append([program, *arguments.split()])

    def run(command):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        _, seconds = timed(lambda: list(pool.map(run, commands)))
    files = [sorted(folder.glob(f"{j}_*.csv")) for j in range(len(commands))]
    return np.array([[pd.read_csv(f, comment="#")["rho"] for f in fs] for fs in files]), seconds


def compiled_fit(archive, model):
    pr.fit(archive, model, seed=1)
    return timed(pr.fit, archive, model)


def compare_bivariate(archive, theirs, their_seconds):
    tree, seconds = compiled_fit(archive, "bivariate")
    ours = tree["posterior"]["rho"].transpose("candidate", ...).values
    gap = np.abs(ours.mean((1, 2)) - theirs.mean((1, 2))).max()
    print(f"  bivariate        {seconds:5.1f} s, means of ρ within {gap:.3f} of Stan's")
    for name, method in (("bulk", {}), ("tail", {"method": "tail", "prob": (0.05, 0.95)})):
        ess, their_ess = (np.median(array_stats.ess(draws, **method)) for draws in (ours, theirs))
        ratio = (ess / seconds) / (their_ess / their_seconds)
        print(
            f"    median {name} ESS {ess:.0f} against {their_ess:.0f}: {ratio:.1f} times per second"
        )


def compare_default(archive, their_seconds):
    tree, seconds = compiled_fit(archive, "auto")
    settings = pr.models.settings_of(tree)
    checks = "least ESS {ess:.0f}, R-hat {rhat:.3f}, {divergences} divergences"
    print(
        f"  {settings['model']:16} {seconds:5.1f} s, {seconds / their_seconds:.2f} of Stan's; "
        + checks.format(**settings["convergence"])
    )


def compare_first_run(archive, their_seconds):
    with tempfile.TemporaryDirectory() as cache:
        archive.save(path := Path(cache, "archive.nc"))
        rank = [Path(sys.executable).with_name("proxyrank"), "rank", path]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", PEAK_MEMORY, *rank]
        for name in ("first-ever rank", "second rank"):
            peak, seconds = timed(subprocess.check_output, command, env=environment)
            print(
                f"  {name:16} {seconds:5.1f} s, {seconds / their_seconds:.2f} of Stan's with its "
                f"compilation; peak {float(peak):.2f} GB"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmdstan", default=os.environ.get("CMDSTAN"), type=Path)
    parser.add_argument("--worlds", nargs="+", default=WORLDS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.cmdstan is None:
        parser.error("give --cmdstan, or activate an environment that sets CMDSTAN")
    sys.path.insert(0, str(JUDGES))
    import worlds
    from ranking import to_archive

    with tempfile.TemporaryDirectory() as folder:
        source = JUDGES / "bivariate.stan"
        program, compiling = timed(compile_stan, options.cmdstan, source, folder)
        print(f"Stan compiles in {compiling:.1f} s")
        for name in options.worlds:
            archive, _ = to_archive(worlds.draw(worlds.WORLDS[name], options.seed))
            draws, seconds = run_stan(program, archive)
            print(f"{name}\n  Stan             {seconds:5.1f} s")
            compare_bivariate(archive, draws, seconds)
            compare_default(archive, seconds)
            compare_first_run(archive, compiling + seconds)


if __name__ == "__main__":
    main()
