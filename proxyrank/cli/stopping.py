"""Ending the program when it is told to stop."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """Raised by a signal. Unlike KeyboardInterrupt, click lets it through."""


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """On Ctrl-C or `kill`, let the work save and tidy up, then die of that signal.

    Python's own shutdown is skipped, because it frees what JAX's threads are still using.
    """
    received = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        raise Stopped

    def report(lost: "sys.UnraisableHookArgs") -> None:
        # Raised inside a destructor or a garbage collector's callback, it would be dropped.
        if received:
            _die(received[0])
        usual_hook(lost)

    heeded = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    usual = {number: signal.signal(number, stop) for number in heeded}
    usual_hook, sys.unraisablehook = sys.unraisablehook, report
    try:
        yield
    finally:
        if received:
            _die(received[0])
        sys.unraisablehook = usual_hook
        for number, handler in usual.items():
            signal.signal(number, handler)


def _die(number: int) -> None:
    with suppress(OSError):
        sys.stdout.flush()
        print("\nStopped.", file=sys.stderr, flush=True)
    signal.raise_signal(number)
