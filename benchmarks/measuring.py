"""Clocks and gauges that the benchmarks share. Linux only."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    """At its peak. Linux gives no less than this process had when it started the other."""


def duration(seconds):
    """Two digits, which is all that repeats."""
    number, units = (1e3 * seconds, "ms") if seconds < 0.0995 else (seconds, "s")
    return f"{float(f'{number:.2g}'):g} {units}"


def seconds(work, times=1, clock=time.perf_counter):
    """The median of so many calls."""
    taken = []
    for _ in range(times):
        began = clock()
        work()
        taken.append(clock() - began)
    return statistics.median(taken)


def usage(*command, **options):
    """Of a program that must succeed, start-up included."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, process.returncode, used = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return Usage(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)


def shotloop(*arguments, **options):
    return usage(Path(sys.executable).with_name("shotloop"), *arguments, **options)


def resident_megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_QUIET_BROWSER
        )


def seconds_to_draw(browser, address):
    """Until a page has drawn each figure that is not folded away."""
    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        began = time.perf_counter()
        page.goto(address)
        page.wait_for_function("() => !staleFigures().length", timeout=0, polling=20)
        return time.perf_counter() - began
