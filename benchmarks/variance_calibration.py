"""Are the variance components unbiased, are their floors at 5%, and do plans keep their word?

The grids come from single items with their own difficulties, not from the library's simulator.
Run: python benchmarks/variance_calibration.py [GRIDS]
"""

import sys
import time

import numpy as np
import pandas as pd

from proxyrank import variance
from proxyrank.progress import progress_bar

DIFFICULTY = 0.3  # an item's chance of success lies within this of its cell's


def grid(rng, shape, items, shared, sizes=(0, 0, 0), repeats=4):
    """Counts over fresh items, or item-level rows over shared ones. Repeats agree exactly."""
    rows, columns = shape
    shapes = (rows, 1), (1, columns), shape
    effects = (rng.normal(0, np.sqrt(v), s) for v, s in zip(sizes, shapes, strict=True))
    difficulty = rng.choice([-DIFFICULTY, DIFFICULTY], (rows, 1 if shared else columns, items))
    success = rng.random((*shape, items)) < (0.5 + sum(effects))[..., None] + difficulty
    construction, seed, item = np.indices(success.shape).reshape(3, -1)
    table = pd.DataFrame({"construction": construction, "seed": seed, "replicate": 1})
    table = table.assign(item=item, success=success.ravel().astype(int))
    if not shared:
        cells = table.groupby(["construction", "seed", "replicate"], as_index=False)["success"]
        table = cells.agg(successes="sum", items="size")
    again = table[table["construction"] * columns + table["seed"] < repeats]
    return pd.concat([table, again.assign(replicate=2)], ignore_index=True)


def analyse(count, label, shared, *layout, **truth):
    rng = np.random.default_rng(1)
    results = [
        variance.decompose(grid(rng, *layout, shared, **truth), items=items, draws=500, seed=seed)
        for seed in progress_bar(range(count), label=label)
        for items in [None if shared else "fresh"]
    ]
    return (np.array([r[name].values[:3] for r in results]) for name in ("estimate", "resolved"))


def main(count):
    sizes = np.array([8e-4, 4e-4, 6e-4])
    print(f"{count} simulated grids a line, half for plans; construction, sampling, interaction")
    for name, shared in (("fresh counts", False), ("shared items", True)):
        estimate, _ = analyse(count, name, shared, (8, 6), 60, sizes=sizes)
        z = (estimate.mean(0) - sizes) / (estimate.std(0) / np.sqrt(count))
        print(f"{name}: bias in Monte Carlo errors {z.round(2)}")
        _, resolved = analyse(count, name, shared, (8, 6), 60)
        print(f"{name}: pure counting noise called resolved {resolved.mean(0).round(3)}")
        share = shared * DIFFICULTY**2 / 0.25
        truth = variance.Truth(shared=share, own=1 - share)
        for targets in ({"construction": 2e-3, "sampling": 1e-3}, {"interaction": 2e-3}):
            design = variance.plan(targets, truth=truth, items=60, probability=0.8)
            shape = len(design.constructions), len(design.seeds)
            aimed = np.array([targets.get(c, 0) for c in variance.COMPONENTS[:3]])
            _, resolved = analyse(
                count // 2, name, shared, shape, 60, sizes=aimed, repeats=design.repeats
            )
            reached = resolved[:, aimed > 0].all(1).mean()
            print(f"{name}: {shape} planned for {targets} at 0.8 reaches {reached:.3f}")
    table = grid(np.random.default_rng(0), (50, 50), 100, False, sizes, repeats=250)
    start = time.process_time()
    variance.decompose(table, items="fresh", draws=2000)
    print(f"50 x 50, 2,000 draws: {(time.process_time() - start) / 3:.2f} s a component")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
