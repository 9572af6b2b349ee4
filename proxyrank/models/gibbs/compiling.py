"""Numba's options, and its cache on disk."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

from proxyrank.progress import announce

Function = TypeVar("Function", bound=Callable[..., Any])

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
    """Numba notices a change only in a function's own file, or in what the function closes over."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def compiled(function: Function, *example: Any) -> Function:
    """The function for arguments like these, from the cache if it is there. It frees the GIL."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # there is no folder to write to
        dispatcher.enable_caching()
    signature = tuple(map(numba.typeof, example))
    with event.install_listener("numba:compile", _Notice()), suppress(OSError):  # a full disk
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # an entry was cut short
            dispatcher.recompile()
            dispatcher.compile(signature)
    return dispatcher  # type: ignore


class _Notice(event.Listener):
    given = False

    def on_start(self, event: event.Event) -> None:
        if not self.given:
            announce("Compiling the sampler. This happens once after each install.")
        self.given = True

    def on_end(self, event: event.Event) -> None:
        pass
