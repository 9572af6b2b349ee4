"""Time the commands on simulated inputs, beside another checkout, and print a Markdown table.

    python benchmarks/commands.py [--beside CHECKOUT] [--rows "rank 12" report] [--limit 300]

Each command runs once, in a fresh process, with JAX's and Numba's caches empty. Install this
checkout first, since that compiles the sampler. Keep the machine idle.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SCRIPT = Path(__file__).resolve()
OURS = SCRIPT.parents[1]
CATALOG, SEED = 7, 11  # no test or other benchmark uses these
CACHES = ("JAX_COMPILATION_CACHE_DIR", "NUMBA_CACHE_DIR")
EXIT_BROKEN = 3  # a finding of `check`, not a failure


class Input(NamedTuple):
    kind: str  # paper, unrelated, or programme, which only this checkout reads
    experiments: int
    candidates: int


class Timing(NamedTuple):
    seconds: float
    gigabytes: float
    problem: str  # empty if the command finished


REPORT = "report archive.nc --out {scratch}/report.html"
WITH_PEER = {
    "rank 12x3": ("rank archive.nc", Input("paper", 12, 3)),
    "rank 262x69": ("rank archive.nc", Input("paper", 262, 69)),
    "diagnose 262x69": ("diagnose archive.nc", Input("paper", 262, 69)),
    "report 150x4": (REPORT, Input("paper", 150, 4)),
    "report 262x69": (REPORT, Input("paper", 262, 69)),
    "report 2620x69": (REPORT, Input("paper", 2620, 69)),
    "rank 262x300 unrelated": ("rank archive.nc", Input("unrelated", 262, 300)),
    "rank 262x690 unrelated": ("rank archive.nc", Input("unrelated", 262, 690)),
    "choose 262x690 unrelated": ("choose archive.nc --no-backtest", Input("unrelated", 262, 690)),
}
ALONE = {
    "choose {0}x{1}": "choose archive.nc",
    "predict {0}x{1}": "predict proxy.json new.nc",
    "check {0}x{1}": "check proxy.json new.nc",
    "power {0}x{1}": "power proxy.json --size 1",
    "plan {0}x{1}": "plan archive.nc",
    "horizon {0}x28 days": "horizon readings.csv --north-star spend",
    "rank --by {0}x{1}": "rank archive.nc --by domain",
}
ROWS = WITH_PEER | {
    name.format(*shape): (command, Input("programme", *shape))
    for name, command in ALONE.items()
    for shape in ((150, 4), (1000, 69))
}


def write(kind: str, experiments: int, candidates: int) -> None:
    """Write an input's files here. A child does this: its peak memory starts from its parent's."""
    import numpy as np

    import proxyrank as pr

    if kind == "unrelated":
        rng = np.random.default_rng(SEED)
        rho, shared = np.c_[np.ones(2), rng.uniform(0, 0.7, (2, candidates))]
        sd = rng.lognormal(0, 0.5, (experiments, 1))
        z = rng.standard_normal((2, experiments, 1 + candidates))
        true, error = (
            r * rows[:, :1] + np.sqrt(1 - r**2) * rows
            for r, rows in zip((rho, shared), z, strict=True)
        )
        pr.Archive.from_arrays(
            true + sd * error,
            sd**2 * shared,
            variance=sd**2 * np.ones(1 + candidates),
            metrics=["profit", *(f"metric_{j}" for j in range(candidates))],
            north_star="profit",
        ).save("archive.nc")
        return

    world, size = pr.sim.paper_world(CATALOG), experiments
    if kind == "programme":  # clear enough to yield a proxy, and as many new experiments as past
        world, size = world.with_reliability(0.6), 2 * experiments
    archive = pr.sim.draw(world, size, seed=SEED).archive
    if candidates < len(archive.candidates):
        kept = slice(1 + candidates)
        archive = pr.Archive(
            archive.data.drop_dims("composite").isel(metric=kept, other_metric=kept)
        )
    if kind == "programme":
        past = np.arange(size) < experiments
        archive.take(~past).save("new.nc")
        archive = archive.take(past)
        pr.choose(archive, quick=True).save("proxy.json")
        readings = pr.sim.draw_readings(experiments, 28, lasting=0.02, fading=0.05, seed=SEED)
        readings.to_csv("readings.csv", index=False)
    archive.save("archive.nc")


def run(checkout: Path, command: str, folder: Path, limit: float) -> Timing:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as notes:
        words = [word.format(scratch=scratch) for word in command.split()]
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "proxyrank", *words],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(checkout)} | dict.fromkeys(CACHES, scratch),
            stdout=subprocess.DEVNULL,
            stderr=notes,
            process_group=0,  # so that its workers can be stopped with it
        )

        def stop() -> None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

        (timer := threading.Timer(limit, stop)).start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        finally:
            timer.cancel()
            stop()
        seconds, problem = time.perf_counter() - start, ""
        if os.waitstatus_to_exitcode(status) not in (0, EXIT_BROKEN):
            problem = f"over {limit:g}" if seconds >= limit else "failed"
        if problem == "failed":
            notes.seek(0)
            print(f"`{command}` failed in {checkout}:\n{notes.read()}", file=sys.stderr)
    return Timing(
        seconds, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20), problem
    )


def cells(timing: Timing) -> list[str]:
    if timing.problem:
        return [timing.problem, ""]
    return [f"{timing.seconds:.1f}", f"{timing.gigabytes:.2f}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Rows: {', '.join(ROWS)}.")
    parser.add_argument("--beside", type=Path, help="a checkout of another version")
    parser.add_argument("--rows", nargs="+", default=[""], help="any part of a row's name")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each command")
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        write(args.write[0], *map(int, args.write[1:]))
        return 0
    if args.beside and not (args.beside / "proxyrank" / "__main__.py").exists():
        parser.error(f"{args.beside} is not a checkout of proxyrank")
    if unknown := [part for part in args.rows if not any(part in f"{name} " for name in ROWS)]:
        parser.error(f"no row has {unknown[0]!r} in its name. Choose from {', '.join(ROWS)}.")

    print("| Command | Seconds | Peak GB | Beside: seconds | Beside: peak GB | Times faster |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)
    failed = False
    with tempfile.TemporaryDirectory() as inputs:
        for name, (command, given) in ROWS.items():
            if not any(part in f"{name} " for part in args.rows):
                continue
            peer = args.beside.resolve() if args.beside and name in WITH_PEER else None
            folder = Path(inputs, "-".join(words := list(map(str, given))))
            if not folder.exists():
                folder.mkdir()
                # The peer writes what both read, since an old version cannot read newer files.
                environment = os.environ | {"PYTHONPATH": str(peer or OURS)}
                writing = [sys.executable, SCRIPT, "--write", *words]
                subprocess.run(writing, cwd=folder, env=environment, check=True)
            ours, beside = run(OURS, command, folder, args.limit), ["", "", ""]
            if peer:
                theirs = run(peer, command, folder, args.limit)
                ratio = f"{theirs.seconds / ours.seconds:.1f}"
                if theirs.problem:
                    ratio = "" if theirs.problem == "failed" else f"over {ratio}"
                beside = [*cells(theirs), "" if ours.problem else ratio]
            failed |= ours.problem == "failed"
            print(f"| {' | '.join([f'`{name}`', *cells(ours), *beside])} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
