"""Write one of the simulated inputs of `timings.py` into the current folder."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import proxyrank as pr
from proxyrank import sim

CATALOG, SEED = 7, 11  # no test or other benchmark uses these
UNITS, NEW_EXPERIMENTS = 250, 1000
NORTH_STAR = "profit"


def archive_of(name, size=None, seed=SEED):
    """One of `timings.INPUTS`, or new experiments of the same kind."""
    world, rng = sim.paper_world(CATALOG), np.random.default_rng(SEED)
    size = size or {"small": 12, "experiments": 2620}.get(name, 262)
    archive = sim.draw(world, size, seed=seed).archive
    match name:
        case "small":
            kept = archive.metrics[:4]
            plain = archive.data.drop_dims("composite")
            return pr.Archive(plain.sel(metric=kept, other_metric=slice(4)))
        case "candidates":
            more = pr.decisions.equal_weight_composites(archive)
            return archive.with_composites(more.sample(690 - 69, random_state=rng))
        case "pairs" | "variances":
            cross = archive.north_star_covariance if name == "pairs" else None
            return _summaries(archive.effect, archive.variance, cross, world.labels)
        case "missing":
            return _with_holes(archive, rng).with_composites(world.weights)
        case "unrelated":
            return _unrelated(size, 690, rng)
    return archive


def write(name, folder):
    """Every file that a feature reads for this input."""
    archive = archive_of(name)
    archive.save(folder / "archive.nc")
    if name == "unrelated":
        return
    cells = {"effect": archive.effect, "variance": archive.variance}
    if archive.level != "variances":
        cells["covariance"] = archive.north_star_covariance
    table = pd.DataFrame({column: values.to_series() for column, values in cells.items()})
    table.dropna(subset="effect").to_csv(folder / "effects.csv")
    archive_of(name, NEW_EXPERIMENTS, SEED + 1).save(folder / "new.nc")
    pr.choose(archive).save(folder / "proxy.json")
    _units(archive, name == "missing").to_parquet(folder / "units.parquet")
    _runs(*((12, 3) if name == "small" else (50, 50))).to_csv(folder / "runs.csv", index=False)


def _summaries(effect, variance, cross, metrics):
    return pr.Archive.from_arrays(
        effect, cross, variance=variance, metrics=metrics, north_star=NORTH_STAR
    )


def _with_holes(archive, rng):
    whole = archive.estimates
    effect = np.where(rng.random(whole.effect.shape) < 0.3, np.nan, whole.effect)
    attributes = {name: archive.data[name].values for name in ("date", "domain")}
    return pr.Archive.from_arrays(
        effect,
        whole.covariance,
        metrics=archive.metrics,
        north_star=NORTH_STAR,
        attributes=attributes,
    ).with_folds(archive.folds.effect, archive.folds.covariance)


def _unrelated(size, count, rng):
    """Candidates that share nothing but their ties to the north star."""

    def draw(correlation):
        z = rng.standard_normal((size, 1 + count))
        return correlation * z[:, :1] + np.sqrt(1 - correlation**2) * z

    rho, shared = np.c_[np.ones(2), rng.uniform(0, 0.7, (2, count))]
    sd = rng.lognormal(0, 0.5, (size, 1))
    metrics = [NORTH_STAR, *(f"metric_{j}" for j in range(count))]
    return _summaries(
        draw(rho) + sd * draw(shared), sd**2 * np.ones(1 + count), sd**2 * shared, metrics
    )


def _units(archive, holes):
    world, size = sim.paper_world(CATALOG), len(archive.experiments)
    rows = sim.draw_units(world, size, units=UNITS, seed=SEED).rows
    values = rows[archive.metrics if archive.level == "full" else list(world.metrics)]
    values = values.mask(np.random.default_rng(SEED).random(values.shape) < 0.3 * holes)
    return rows[["experiment", "arm", "unit"]].join(values)


def _runs(constructions, seeds):
    rng = np.random.default_rng(SEED)
    rate = rng.uniform(0.4, 0.6, (constructions, 1)) + rng.uniform(-0.03, 0.03, seeds)
    runs = pd.DataFrame(rng.binomial(200, rate)).rename_axis(index="construction", columns="seed")
    return runs.stack().rename("successes").reset_index().assign(items=200)


if __name__ == "__main__":
    write(sys.argv[1], Path.cwd())
