"""A study: every estimator's losses over worlds, archive sizes and replicates."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from proxyrank.archive import MIN_EXPERIMENTS, Array
from proxyrank.errors import InputError
from proxyrank.progress import progress_bar
from proxyrank.ranking import CLASSICAL, Scale
from proxyrank.ranking.losses import DECILES, LOSSES, pair_accuracy
from proxyrank.sim.cells import Cell, run_cell
from proxyrank.sim.checkpoint import resumed
from proxyrank.sim.contestants import Contestant, identity, named
from proxyrank.sim.generator import replicate_blocks
from proxyrank.sim.limits import limit_scores
from proxyrank.sim.world import World
from proxyrank.storage import StrPath

SIZES = (20, 50, 100, 262, 1000)
RELIABILITIES = (0.1, 0.2, 0.4, 0.6, 0.95)
# A study's losses are held in memory. This many take about 1.4 GB.
MOST_RESULTS = 10**7

Place = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Study:
    """The design of a simulation study. `run` carries it out.

    Replicate i uses the same random numbers in every world and at every size, so comparisons
    between any two parts of the result are paired.

    Args:
        worlds: One world, or several by name, which adds the dimension `arm`.
        sizes: Numbers of experiments.
        reliabilities: North-star reliabilities to set, which adds the dimension `reliability`.
        ablation: Also run each world with Ω_xy = 0, which adds the dimension `error_covariance`.
        estimators: Names in `ESTIMATORS`; names of models, for their posterior mean by NUTS; or
            functions from an `Archive` to one score per candidate. A mapping gives them names.
        replicates: Simulated archives for each world and size.
        seed: The same seed gives the same numbers, however the study is run.
        top: The length of the shortlist in `top_regret` and `top_recovery`.
        scale: As in `score`.
    """

    worlds: World | Mapping[str, World]
    _: KW_ONLY
    sizes: Sequence[int] = SIZES
    reliabilities: Sequence[float] | None = None
    ablation: bool = False
    estimators: Sequence[Contestant] | Mapping[str, Contestant] = CLASSICAL
    replicates: int = 200
    seed: int = 0
    top: int = 5
    scale: Scale = "standardized"

    def __post_init__(self) -> None:
        for name, least in {"replicates": 1, "seed": 0, "top": 1}.items():
            if getattr(self, name) < least:
                raise InputError(f"`{name}` is {getattr(self, name)}. Give at least {least}.")
        for name, labels in (self._axes | {"size": list(self.sizes)}).items():
            if not labels:
                raise InputError(f"the study has no {name}. Give at least one.")
        if any(size < MIN_EXPERIMENTS or size % 1 for size in self.sizes):
            raise InputError(
                f"`sizes` holds {min(self.sizes)}, or a fraction. Give whole numbers of "
                f"experiments, at least {MIN_EXPERIMENTS}."
            )
        results = self._variants.size * len(self._sizes) * len(self._contestants) * self.replicates
        if results > MOST_RESULTS:
            raise InputError(
                f"this study would judge {results:,} rankings, and the limit is {MOST_RESULTS:,}. "
                "Use fewer replicates, or split it into several."
            )
        if any(world.rho.count() < 2 for world in self._variants.flat):
            raise InputError(
                "a study needs two or more candidates whose true-effect correlation is defined, "
                "and this world has fewer. Add candidates or experiments."
            )

    def run(
        self,
        *,
        executor: Executor | None = None,
        path: StrPath | None = None,
        progress: bool = True,
    ) -> xr.Dataset:
        """Simulate the archives and judge every estimator's scores against the truth.

        Args:
            executor: Any `concurrent.futures` executor. Without one, the work is done here.
            path: A netCDF file that keeps the results as they come. Run the same study with the
                same path to resume it, and `load_study` to read it later.
            progress: Show a progress bar.

        Returns:
            The losses of `ranking_losses` by `size`, `estimator` and `replicate`, and each
            estimator's `ceiling`, its pair accuracy at K = ∞ where that is known. `bias` and
            `rmse` are NaN for registered estimators that are not on the scale of ρ.
        """
        with resumed(self._blank(), path) as (study, save_if_due):
            done = study["done"].values
            cells = dict(self._cells(done))
            bar = progress_bar(
                label="Simulating", show=progress, total=done.size, initial=int(done.sum())
            )
            with bar:
                for place, losses in _results(cells, executor):
                    replicates = [replicate for _, replicate in cells[place].seeds]
                    for name, values in losses.items():
                        study[name].values[place[:-1]][:, replicates] = values
                    done[place[:-1]][replicates] = True
                    bar.update(len(replicates))
                    save_if_due()
        return study.drop_vars("done")

    @cached_property
    def _arms(self) -> dict[str, World]:
        return {"world": self.worlds} if isinstance(self.worlds, World) else dict(self.worlds)

    @cached_property
    def _contestants(self) -> dict[str, Contestant]:
        return named(self.estimators)

    @cached_property
    def _sizes(self) -> list[int]:
        return sorted({int(size) for size in self.sizes})

    @cached_property
    def _axes(self) -> dict[str, list[Any]]:
        """The dimensions along which the world changes."""
        axes: dict[str, list[Any]] = {}
        if not isinstance(self.worlds, World):
            axes["arm"] = list(self.worlds)
        if self.reliabilities is not None:
            axes["reliability"] = sorted({float(value) for value in self.reliabilities})
        if self.ablation:
            axes["error_covariance"] = ["measured", "zero"]
        return axes

    @cached_property
    def _variants(self) -> Array:
        """The worlds, laid out along `_axes`."""
        worlds = list(self._arms.values())
        if "reliability" in self._axes:
            worlds = [w.with_reliability(r) for w in worlds for r in self._axes["reliability"]]
        if self.ablation:
            worlds = [variant for w in worlds for variant in (w, w.without_error_covariance())]
        return np.array(worlds).reshape([len(labels) for labels in self._axes.values()])

    def _cells(self, done: Array) -> Iterator[tuple[Place, Cell]]:
        """The cells left to run, each under its world, its size and its first replicate."""
        # Slow estimators get small cells, so that an interruption loses little.
        slow = any(not isinstance(e, str) for e in self._contestants.values())
        for *variant, step in np.ndindex(done.shape[:-1]):
            world, size = self._variants[tuple(variant)], self._sizes[step]
            for block in replicate_blocks(world, size, self.replicates, 1 if slow else 50):
                if not done[*variant, step, block].all():
                    seeds = [(self.seed, replicate) for replicate in block]
                    cell = Cell(world, size, seeds, self._contestants, self.scale, self.top)
                    yield (*variant, step, block.start), cell

    def _blank(self) -> xr.Dataset:
        """The result before any cell has run."""
        coords: dict[str, Any] = self._axes | {
            "size": self._sizes,
            "estimator": list(self._contestants),
        }
        coords |= {"replicate": list(range(self.replicates)), "decile": list(range(1, DECILES + 1))}
        axes, worlds = list(self._axes), self._variants

        def filled(value: float, *dims: str) -> tuple[list[str], Array]:
            return [*axes, *dims], np.full([len(coords[dim]) for dim in (*axes, *dims)], value)

        variables = {
            name: filled(np.nan, "size", "estimator", "replicate", *extra)
            for name, extra in LOSSES.items()
        }
        ceilings = np.reshape([self._ceilings(w) for w in worlds.flat], (*worlds.shape, -1))
        variables["ceiling"] = ([*axes, "estimator"], ceilings)
        variables["alignment"] = (
            axes,
            np.reshape([w.alignment for w in worlds.flat], worlds.shape),
        )
        variables["done"] = filled(False, "size", "replicate")
        settings = {"seed": self.seed, "top": self.top, "scale": self.scale}
        notes = {name: world.notes for name, world in self._arms.items()}
        attrs = {"settings": json.dumps(settings | {"notes": notes})}
        return xr.Dataset(variables, coords, attrs | {"design": self._digest([coords, settings])})

    def _ceilings(self, world: World) -> list[float]:
        limits = (
            limit_scores(world, e, self.scale) if isinstance(e, str) else np.array([np.nan])
            for e in self._contestants.values()
        )
        truth = world.rho.values
        return [np.nan if np.isnan(s).all() else float(pair_accuracy(s, truth)) for s in limits]

    def _digest(self, settings: Any) -> str:
        """A fingerprint of all that the numbers depend on."""
        estimators = [identity(e) for e in self._contestants.values()]
        worlds = [world.digest for world in self._arms.values()]
        text = json.dumps([version("proxyrank"), settings, estimators, worlds])
        return hashlib.sha256(text.encode()).hexdigest()


def grid_around(*worlds: World) -> tuple[list[int], list[float]]:
    """Sizes and reliabilities for a crossover map, with each world in place of a nearby rung."""
    sizes = {world.size for world in worlds}
    sizes |= {size for size in SIZES if not any(2 / 3 < size / own < 3 / 2 for own in sizes)}
    rungs = {float(np.clip(round(world.reliability, 3), 0.001, 0.999)) for world in worlds}
    replaced = {RELIABILITIES[np.abs(np.subtract(RELIABILITIES, own)).argmin()] for own in rungs}
    return sorted(sizes), sorted(rungs | (set(RELIABILITIES) - replaced))


def _results(
    cells: Mapping[Place, Cell], executor: Executor | None
) -> Iterator[tuple[Place, dict[str, Array]]]:
    """Each cell's losses as soon as they are ready."""
    if executor is None:
        yield from ((place, run_cell(cell)) for place, cell in cells.items())
        return
    waiting = {executor.submit(run_cell, cell): place for place, cell in cells.items()}
    try:
        for future in as_completed(waiting):
            yield waiting.pop(future), future.result()
    finally:
        for future in waiting:
            future.cancel()
