"""Numba's options, and its cache on disk."""

import hashlib
import pickle
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numpy.typing import NDArray

from proxyrank.progress import announce

# Not that of `archive`, because the compiled modules must load with only Numba installed.
Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# What `hatch_build.py` compiled. It serves only the same processor, Python and Numba.
BUILT = Path(__file__).with_name("built")

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)  # type: ignore


def inlined(function: Function) -> Function:
    """A `kernel` so short that calling it would take longer than its work."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)  # type: ignore


def source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def compiled(function: Function, *example: Any) -> Function:
    """The function for arguments like these, from the cache if it is there. It frees the GIL."""
    # Numba names its files after the function, and notices changes only in the function's own file.
    function.__qualname__ = f"{function.__name__}_{source_digest()}"
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # there is no folder to write to, or the disk is full
        dispatcher.enable_caching()
        for built in sorted(BUILT.glob(f"*{function.__qualname__}*")):
            if not (cached := Path(dispatcher.stats.cache_path, built.name)).exists():
                shutil.copyfile(built, cached)
    signature = tuple(map(numba.typeof, example))
    with event.install_listener("numba:compile", _Notice()), suppress(OSError):  # a full disk
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # an entry was cut short
            dispatcher.recompile()
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher  # type: ignore


class _Notice(event.Listener):
    given = False

    def on_start(self, event: event.Event) -> None:
        if not self.given:
            announce("Compiling the sampler. This happens once on each machine.")
        self.given = True

    def on_end(self, event: event.Event) -> None:
        pass
