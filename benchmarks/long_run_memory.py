"""The resident memory of the daemon and its children over a long run. Linux only.

python benchmarks/long_run_memory.py [--shots 100000] [--strategy auto] [--parameters 10]

The shots take no time, so most are fallbacks, and the trainer works flat out to learn from them.
"""

import argparse
import time

from figures import print_table
from measuring import resident_megabytes
from served_daemon import ServedDaemon, knobs

SHOT = """
import random

def shot(values):
    return sum((value - 0.3) ** 2 for value in values.values()) + random.gauss(0, 0.01)
"""


def memory_at(daemon, shots):
    """The shots spent, and each process's megabytes."""
    while (status := daemon.client.status())["spent"] < shots:
        assert status["state"] == "running", status["reason"]
        time.sleep(0.1)
    assert not status["trainer"]["restarts"]
    return [f"{status['spent']:,}", *map(resident_megabytes, status["processes"].values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=100_000)
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--parameters", type=int, default=10)
    options = parser.parse_args()
    text = f'shot.function = "lab.py:shot"\noptimizer.strategy = "{options.strategy}"\n'
    with ServedDaemon(text + knobs(options.parameters), lab=SHOT) as daemon:
        header = ["Shots", *(f"{role} (MB)" for role in daemon.client.start()["processes"])]
        print_table(header, (memory_at(daemon, options.shots * x) for x in (0.1, 0.5, 1)))


if __name__ == "__main__":
    main()
