"""Starts the dashboard's processes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from shotloop.daemon.core import platform

CLOSING = 35.0  # seconds
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def child(module: str, *arguments: str, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A module of this package, run on one core, with pipes for lines of text."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        bufsize=1,
        env=os.environ | dict.fromkeys(_THREAD_LIMITS, "1"),
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dashboard_beside(bus: str) -> Iterator[str]:
    """Run a dashboard in a process of its own, on a free port. Gives the page's address.

    At the end it first brings an open page up to date, so that the result stays there.
    """
    with child("process", bus, **platform.own_process_group()) as process:
        assert process.stdin is not None and process.stdout is not None
        if not (address := process.stdout.readline().strip()):
            raise OSError("the dashboard could not start")
        try:
            yield address
        finally:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(CLOSING)
            platform.kill_group(process.pid)
