"""Commands end cleanly when they are interrupted or killed."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

WORKING = """
import signal, time
from proxyrank.cli.stopping import stopping_cleanly
from proxyrank.cli.workers import executor

signal.signal(signal.SIGINT, signal.default_int_handler)
with stopping_cleanly(), executor(2) as pool:
    try:
        pool.submit(int).result()
        slow = pool.submit(time.sleep, 100)
        print("started", flush=True)
        slow.result()
    finally:
        print("saved")
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_workers_end_with_their_parent(name):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", WORKING], **pipes)
    assert process.stdout.readline() == "started\n"
    process.send_signal(number := signal.Signals[name])
    # The workers hold the pipes open for as long as they live.
    printed, notes = process.communicate(timeout=30)
    assert process.returncode == -number
    if name == "SIGINT":
        assert printed == "saved\n" and "Traceback" not in notes
