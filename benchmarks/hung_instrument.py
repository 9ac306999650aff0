"""How the daemon answers while an instrument hangs: `status`, and `abort` to the safe ramp.

python benchmarks/hung_instrument.py [--aborts 10]
"""

import argparse
import random
import time

import numpy as np
from campaign_bench import fibre_experiment
from figures import print_table
from measuring import duration
from served_daemon import ServedDaemon, eventually

from shotloop.simulators import Bench, Faults, load_simulator

HANG = 2.5  # seconds; the drivers wait longer than this, so the apparatus process is held
SUPPLIES = ("rigol", "keysight")


def hang(bench, instrument):
    """Returns once the instrument has stopped answering, in the middle of a shot."""
    before = len(bench.record("fault"))
    bench.inject(instrument, "hang")
    eventually(lambda: len(bench.record("fault")) > before)


def start_run(daemon):
    daemon.client.start()
    daemon.more_shots(10)


def status_latencies(daemon, bench):
    start_run(daemon)
    seconds = []
    for instrument in ("meter", *SUPPLIES):
        hang(bench, instrument)
        until = time.monotonic() + 0.8 * HANG
        while time.monotonic() < until:
            began = time.perf_counter()
            daemon.client.status()
            seconds.append(time.perf_counter() - began)
            time.sleep(0.001)
    daemon.client.abort()
    daemon.until(state="idle")
    return seconds


def abort_delay(daemon, bench, hung, pause):
    """Seconds until the slowest supply that answers has had the first write of its safe ramp."""
    start_run(daemon)
    hang(bench, hung)
    # The shot must have run into the hang, so that every later write belongs to the safe ramp.
    time.sleep(0.1 + pause)
    asked = time.time()
    daemon.client.abort()
    status = daemon.until(state="idle")
    assert not status["parked"]["failures"], status["parked"]
    return max(
        min(event.time for event in bench.record("set", supply) if event.time > asked) - asked
        for supply in SUPPLIES
        if supply != hung
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aborts", type=int, default=9)
    aborts, rng = parser.parse_args().aborts, random.Random(0)
    with (
        Bench(load_simulator("fibre", 0), faults=Faults(delay=HANG)) as bench,
        ServedDaemon(fibre_experiment(bench, timeout=2 * HANG)) as daemon,
    ):
        victims = [("meter", *SUPPLIES)[turn % 3] for turn in range(aborts)]
        taken = {
            "`status`": status_latencies(daemon, bench),
            "From `abort` to the safe ramp of every other instrument": [
                abort_delay(daemon, bench, hung, rng.uniform(0, 0.3)) for hung in victims
            ],
        }
    print_table(
        ["While an instrument hangs", "Median", "99th percentile", "Worst", "Tries"],
        (
            [what, *map(duration, np.percentile(each, [50, 99, 100])), f"{len(each):,}"]
            for what, each in taken.items()
        ),
    )


if __name__ == "__main__":
    main()
