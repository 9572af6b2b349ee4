"""The processes that share a simulation study."""

import signal
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from multiprocessing import get_context

from threadpoolctl import threadpool_limits


def executor(workers: int | None) -> AbstractContextManager[Executor | None]:
    if workers == 1:
        return nullcontext()
    # JAX's threads do not survive a fork.
    return ProcessPoolExecutor(workers, get_context("spawn"), _start_worker)


def _start_worker() -> None:
    import proxyrank.sim.cells  # noqa: F401  # loads the libraries whose threads are to be limited

    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent saves the study, then stops them
