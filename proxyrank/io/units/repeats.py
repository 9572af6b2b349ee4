"""A unit with two rows in one experiment would make its variances too small, so it is refused."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array
from proxyrank.errors import InputError, listing
from proxyrank.io.units.rows import Rows
from proxyrank.io.units.tasks import Count, Run

SAMPLE = 2**20  # so many units are checked; in a larger source, those with the lowest hashes


class Sample(NamedTuple):
    hashes: Array
    repeated: list[int]


class RepeatCheck:
    def __init__(self) -> None:
        self.parts = [Sample(np.empty(0, np.uint64), [])]
        self.ceiling = np.uint64(2**64 - 1)

    def add(self, rows: Rows) -> None:
        hashes = rows.hashes_in_experiment()
        self.parts.append(Sample(hashes[hashes <= self.ceiling], []))
        if sum(len(part.hashes) for part in self.parts) > 2 * SAMPLE:
            self.parts = [self.finish()]
            self.ceiling = self.parts[0].hashes[-1]

    def finish(self) -> Sample:
        return self.merge(self.parts)

    def merge(self, results: list[Sample]) -> Sample:
        hashes = np.sort(np.concatenate([sample.hashes for sample in results]))
        repeated = hashes[1:][hashes[1:] == hashes[:-1]][:1].tolist()
        earlier = [found for sample in results for found in sample.repeated]
        return Sample(hashes[:SAMPLE].copy(), sorted(repeated + earlier)[:1])


def refuse_repeats(sample: Sample, run: Run, column: str, where: str) -> None:
    """Go back for the name of a repeated unit, if there is one."""
    for found in sample.repeated:
        seen = run(Count(partial(_rows_of, found)), [])
        experiment, _, unit = next(iter(seen))
        arms = sorted({arm for _, arm, _ in seen})
        remedy = (
            f"Delete the duplicates; or, if units have several rows by design, pass {column!r} as "
            "the cluster (`--cluster`, in Python `cluster=`)."
            if len(arms) == 1
            else "Keep each unit in one arm, with ids that differ between arms."
        )
        raise InputError(
            f"{where}: unit {unit!r} has {seen.total()} rows in experiment {experiment!r}, arm "
            f"{listing(arms)}. {remedy}"
        )


def _rows_of(wanted: int, rows: Rows) -> Iterator[tuple[tuple[str, ...], int]]:
    hits = rows.take(np.flatnonzero(rows.hashes_in_experiment() == np.uint64(wanted)))
    assert hits.units is not None
    for code, unit in zip(hits.codes, hits.units.to_pylist(), strict=True):
        yield (*hits.groups[code][:2], str(unit)), 1
