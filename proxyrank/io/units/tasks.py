"""What engines run: work that is done on any share of the rows, and then merged."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol

from proxyrank.io.units.rows import Rows


class Task(Protocol):
    def add(self, rows: Rows) -> None: ...

    def finish(self) -> Any:
        """The result for the rows added."""

    def merge(self, results: list[Any]) -> Any:
        """One result from several."""


Run = Callable[[Task, list[str]], Any]  # one pass over the rows, reading these numeric columns


class Together:
    """Several tasks in one pass."""

    def __init__(self, *tasks: Task) -> None:
        self.tasks = tasks

    def add(self, rows: Rows) -> None:
        for task in self.tasks:
            task.add(rows)

    def finish(self) -> list[Any]:
        return [task.finish() for task in self.tasks]

    def merge(self, results: list[list[Any]]) -> list[Any]:
        return [task.merge([each[i] for each in results]) for i, task in enumerate(self.tasks)]


class Count:
    """Add up the (key, count) pairs that a function finds in each batch."""

    def __init__(self, find: Callable[[Rows], Iterable[tuple[Hashable, int]]]) -> None:
        self.find, self.counts = find, Counter[Hashable]()

    def add(self, rows: Rows) -> None:
        for key, count in self.find(rows):
            self.counts[key] += count

    def finish(self) -> Counter:
        return self.counts

    def merge(self, results: list[Counter]) -> Counter:
        return sum(results, Counter())
