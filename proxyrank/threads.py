"""Independent pieces of work on all cores. It pays only where the work frees the GIL."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from proxyrank.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

NAME = "proxyrank-worker"

_libraries = cache(ThreadpoolController)


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], *, label: str = ""
) -> list[Result]:
    """The results, in order. With a `label`, progress shows. Nested calls start no more threads."""
    items = list(items)
    if len(items) < 2 or threading.current_thread().name.startswith(NAME):
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(os.cpu_count(), NAME)
    try:
        with _libraries().limit(limits=1):  # idle BLAS threads would spin on the same cores
            results = pool.map(work, items)
            return list(progress_bar(results, label=label, show=bool(label), total=len(items)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
