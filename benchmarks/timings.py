"""Time every feature, through Python and the command line, and rewrite docs/benchmarks.md's tables.

    python benchmarks/timings.py [--input typical small] [--feature fit report] [--resume]

Each figure is saved in timings.json as it comes, so a run can be made in pieces. `--resume` skips
the figures that are there already. Keep the machine otherwise idle.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
RESULTS, PAGE = HERE / "timings.json", HERE.parent / "docs" / "benchmarks.md"
MARK = "<!-- written by benchmarks/timings.py -->"
# A slower command is run just once, except on the typical input or with --thorough.
PATIENCE = 4
# Seconds after which a process is stopped.
LIMIT = 300

INPUTS = {
    "small": "12 × 3",
    "typical": "262 × 69",
    "experiments": "2,620 × 69",
    "candidates": "262 × 690",
    "pairs": "Pairs",
    "variances": "Variances",
    "missing": "30% missing",
    "unrelated": "690 unrelated",
}


class Feature(NamedTuple):
    python: str  # an expression, run in the input's folder with its `archive` loaded
    command: str = ""
    skips: str = ""  # inputs that it refuses, or on which another cell already times its work
    peer: str = ""  # where it stands beside a peer
    compiles: bool = False


def scoring(name, skips="unrelated", peer=""):
    command = f"rank archive.nc --estimator {name}"
    return Feature(f"pr.score(archive, {name!r})", command, skips, peer)


def fitting(model, skips, peer=""):
    command = f"rank archive.nc --model {model}"
    return Feature(f"pr.fit(archive, {model!r})", command, skips, peer, True)


FEATURES = {
    "read_archive": Feature("pr.read_archive('effects.csv', 'profit')", skips="pairs unrelated"),
    "summarize": Feature(
        "pr.summarize('units.parquet', experiment='experiment', arm='arm', control='control',"
        " north_star='profit', unit='unit')",
        "summarize units.parquet --experiment experiment --arm arm --control control"
        " --north-star profit --unit unit --out out.nc",
        "candidates pairs variances unrelated",
        "[DuckDB](units.md#speed-and-memory)",
    ),
    "score ols_r": scoring("ols_r"),
    "score deming_slope": scoring("deming_slope", peer="[deming](estimators.md#measured)"),
    "score re_rho": scoring("re_rho", "variances unrelated", "[metafor](estimators.md#measured)"),
    "score bayes": scoring("bayes", ""),
    "sweep": Feature(
        "pr.sweep(archive)", "sweep archive.nc", " ".join(INPUTS.keys() - {"variances"})
    ),
    "fit bivariate": fitting("bivariate", "pairs unrelated", "[Stan](ranking.md#measured)"),
    "fit pooled": fitting("pooled", "small experiments candidates missing"),
    "fit joint": fitting("joint", "pairs variances unrelated"),
    "rank": Feature("pr.ranking.rank_draws(draws)", skips="pairs variances missing unrelated"),
    "diagnose": Feature(
        "pr.diagnose(archive)",
        "diagnose archive.nc",
        "unrelated",
        "[metafor](diagnostics.md#measured)",
    ),
    "report": Feature(
        "pr.report.write_report(archive, 'out.html')",
        "report archive.nc --out out.html",
        "unrelated",
        "[metafor](report.md#measured)",
        compiles=True,
    ),
    "choose": Feature("pr.choose(archive)", "choose archive.nc --no-backtest"),
    "backtest": Feature("pr.decisions.backtest(archive)", skips="variances unrelated"),
    "predict": Feature(
        "pr.decisions.Proxy.load('proxy.json').predict(pr.read_archive('new.nc'))",
        "predict proxy.json new.nc",
        "experiments candidates unrelated",
    ),
    "simulate": Feature(
        "pr.sim.Study(pr.sim.calibrate(archive), sizes=[100], reliabilities=[0.3],"
        " estimators=['ols_r', 're_rho', 'bayes'], replicates=10).run()",
        "simulate archive.nc --sizes 100 --reliabilities 0.3 --estimator re_rho,bayes"
        " --replicates 10 --workers 1",
        "variances unrelated",
        "[metafor](simulation.md#measured)",
    ),
    "variance": Feature(
        "pr.variance.decompose('runs.csv', items='fresh')",
        "variance runs.csv --items fresh",
        " ".join(INPUTS.keys() - {"small", "typical"}),
    ),
}

CALLS = """
import time, numpy, xarray, proxyrank as pr
for _ in range(2):
    archive = pr.Archive.load("archive.nc")
    rho = numpy.random.default_rng(0).random((4, 1000, len(archive.candidates)))
    dims = ("chain", "draw", "candidate")
    draws = xarray.DataArray(rho, {{"candidate": archive.candidates}}, dims)
    start = time.perf_counter()
    {}
    print(time.perf_counter() - start)
"""


def run(command, folder, **environment):
    """A fresh process's output, seconds and peak megabytes.

    A child's peak starts from its parent's, which is why this script imports nothing heavy.
    """
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as notes:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=out, stderr=notes
        )
        (timer := threading.Timer(LIMIT, child.kill)).start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        finally:
            timer.cancel()
        seconds = time.perf_counter() - start
        out.seek(0)
        notes.seek(0)
        if status and seconds < LIMIT:
            sys.exit(f"{shlex.join(map(str, command))} failed:\n{notes.read()}")
        return out.read(), seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(feature, folder, patience):
    found, peaks = {}, []
    if feature.command:
        command = [Path(sys.executable).with_name("proxyrank"), *feature.command.split()]
        with tempfile.TemporaryDirectory() as cache:
            for way in ("cli_cold", "cli_warm")[: 1 + feature.compiles]:
                if found.get("cli_cold", 0) <= patience:
                    _, found[way], peak = run(command, folder, JAX_COMPILATION_CACHE_DIR=cache)
                    peaks.append(peak)
    if found.get("cli_cold", 0) <= patience:
        printed, _, peak = run([sys.executable, "-uc", CALLS.format(feature.python)], folder)
        found |= zip(("python_cold", "python_warm"), map(float, printed.split()), strict=False)
        peaks.append(peak)
    return {way: float(f"{s:.3g}") for way, s in found.items()} | {"megabytes": round(max(peaks))}


def tables(results):
    def figure(name, kind, way):
        value = results.get(f"{name} @ {kind}", {}).get(way)
        if value is None:
            return ""
        if way != "megabytes" and value >= LIMIT:
            return f"over {LIMIT}"
        return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"

    def table(title, columns, rows):
        lines = [["Feature", *columns], ["---", *["--:"] * len(columns)]]
        lines += [[f"`{name}`", *cells] for name, cells in rows.items() if any(cells)]
        return "\n".join([f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines)])

    def by_input(title, *ways):
        def cell(name, kind):
            return " / ".join(filter(None, (figure(name, kind, way) for way in ways)))

        rows = {name: [cell(name, kind) for kind in INPUTS] for name in FEATURES}
        return table(title, INPUTS.values(), rows)

    ways = {
        "python_cold": "Python, cold",
        "python_warm": "Python, warm",
        "cli_cold": "Command, cold",
        "cli_warm": "Command, warm",
    }
    typical = {
        name: [*(figure(name, "typical", way) for way in ways), feature.peer]
        for name, feature in FEATURES.items()
    }
    return [
        table("Seconds at 262 × 69", [*ways.values(), "Ratio to a peer"], typical),
        by_input("Seconds on the command line, cold / warm", "cli_cold", "cli_warm"),
        by_input("Seconds in Python, cold / warm", "python_cold", "python_warm"),
        by_input("Peak megabytes", "megabytes"),
    ]


def save(results):
    lines = (f"  {json.dumps(key)}: {json.dumps(results[key])}" for key in sorted(results))
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    before, _, after = PAGE.read_text("utf-8").split(MARK)
    PAGE.write_text("\n\n".join([before + MARK, *tables(results), MARK + after]), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--feature", nargs="+", default=[""], help="the start of a row's name")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--thorough", action="store_true", help="run slow features every way too")
    options = parser.parse_args()
    if not (chosen := [name for name in FEATURES if name.startswith(tuple(options.feature))]):
        parser.error(f"no such feature. Choose from {', '.join(FEATURES)}.")
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for kind in options.input:
        names = [name for name in chosen if kind not in FEATURES[name].skips.split()]
        names = [name for name in names if not (options.resume and f"{name} @ {kind}" in results)]
        patience = float("inf") if options.thorough or kind == "typical" else PATIENCE
        with tempfile.TemporaryDirectory() as folder:
            if names:
                run([sys.executable, HERE / "timing_inputs.py", kind], folder)
            for name in names:
                results[f"{name} @ {kind}"] = found = measure(FEATURES[name], folder, patience)
                print(f"{name} @ {kind}: {found}", flush=True)
                save(results)
    save(results)


if __name__ == "__main__":
    main()
