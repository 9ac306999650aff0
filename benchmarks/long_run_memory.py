"""The resident memory of the daemon and its children over a long run. Linux only.

python benchmarks/long_run_memory.py [--shots 100000] [--strategy auto] [--parameters 10]

The shots take no time, so most are fallbacks, and the trainer works flat out to learn from them.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from served_daemon import ServedDaemon

SHOT = """
import random

def shot(values):
    return sum((value - 0.3) ** 2 for value in values.values()) + random.gauss(0, 0.01)
"""


def resident_megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=100_000)
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--parameters", type=int, default=10)
    options = parser.parse_args()
    tables = "".join(f"[parameters.x{i}]\nmin = 0\nmax = 1\n" for i in range(options.parameters))
    tables += f'[shot]\nfunction = "lab.py:shot"\n[optimizer]\nstrategy = "{options.strategy}"'
    with tempfile.TemporaryDirectory() as folder, ServedDaemon(folder, tables, lab=SHOT) as daemon:
        began, status = time.monotonic(), daemon.client.start()
        print(f"{'shots':>8}", *(f"{role:>10}" for role in status["processes"]), "  (MB) seen")
        for tenth in range(1, 11):
            while (status := daemon.client.status())["shots"] < options.shots * tenth / 10:
                assert status["state"] == "running", status["reason"]
                time.sleep(0.1)
            sizes = (f"{resident_megabytes(pid):10.1f}" for pid in status["processes"].values())
            print(f"{status['shots']:8}", *sizes, f"{status['trainer']['seen']:11}", flush=True)
        restarts = status["trainer"]["restarts"]
        print(f"{time.monotonic() - began:.0f} s; the trainer restarted {restarts} times")


if __name__ == "__main__":
    main()
