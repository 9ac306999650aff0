"""The daily routine on a real daemon. Linux only.

python benchmarks/daily.py hold [--shots 1000000]  memory, journal and restart time in a long hold
python benchmarks/daily.py kills [--campaigns 10]  campaigns that are killed at random moments
"""

import argparse
import random
import time

import numpy as np
from figures import print_table
from long_run_memory import memory_at
from measuring import duration, seconds
from served_daemon import ServedDaemon, eventually, knobs

from shotloop.daemon import open_log
from shotloop.daemon.log.summary import summaries_in

TABLES = 'shot.function = "lab.py:shot"\n' + knobs(10)
SHOT = """
import math, random, time

def shot(values):
    time.sleep(%g)
    centre = 0.55 + 0.02 * math.sin(time.time() / 60)
    return -math.exp(-sum((x - centre) ** 2 for x in values.values()) / 0.1) + random.gauss(0, 0.01)
"""
STAGES = """
stop.shots = 12
[[stages]]
name = "first"
knobs = ["p0", "p1"]
[[stages]]
name = "second"
knobs = ["p2"]
[[stages]]
scan.p0 = { points = 5, span = 0.2 }
[[stages]]
strategy = "hold"
shots = 250
"""


def hold(options):
    text, margin = TABLES + 'optimizer.strategy = "hold"', max(100, options.per_log // 20)
    settings = f"resume = true\nshots_per_log = {options.per_log}"
    with ServedDaemon(text, daemon=settings, lab=SHOT % 0) as daemon:

        def row(shots):
            """Just before a log is full, when the journal is largest and a restart slowest."""
            memory = memory_at(daemon, shots - margin)
            daemon.kill()
            journals = sum(path.stat().st_size for path in daemon.data.glob("*.journal*"))
            daemon.spawn()
            return *memory, round(journals / 1e6), duration(seconds(daemon.client.status))

        roles = (f"{role} (MB)" for role in daemon.client.start()["processes"])
        header = ["Shots", *roles, "Journals (MB)", "Restart"]
        print_table(header, map(row, (options.per_log, options.shots)))
        daemon.client.stop()
        daemon.until(state="idle")
        numbers, waits = continuity(daemon.data)
    assert numbers == list(range(len(numbers))), "a shot is missing"
    print(
        f"No shot is missing from the {len(waits) + 1} logs. The longest pause at a roll-over was "
        f"{duration(np.median(waits))} at the median, and {duration(max(waits))} at worst."
    )


def continuity(data):
    """Every number that was given out, and the longest wait for a shot near each roll-over."""
    numbers, waits, last = [], [], None
    for run in summaries_in(data)[0]:
        with open_log(run.log) as log:
            numbers += [*log.shots["number"].tolist(), *(each.number for each in log.attempts)]
            finished = log.shots["finished"]
            if last and log.header.continues and len(log):
                waits.append((log.shots["started"][:3] - [last, *finished[:2]][: len(log)]).max())
            last = finished[-1] if len(log) else last
    return sorted(numbers), waits


def kills(options):
    rng, count = random.Random(0), 0
    for _ in range(options.campaigns):
        settings = "resume = true\nshots_per_log = 100"
        with ServedDaemon(TABLES + STAGES, daemon=settings, lab=SHOT % 0.01) as daemon:
            daemon.client.start()
            while daemon.client.status()["state"] != "idle":
                with daemon.client.subscribe() as events:
                    wanted = rng.choice(["ending", "ended", "started", "rolled_over"])
                    while (event := events.next(10)) and event["event"] != wanted:
                        pass
                time.sleep(rng.choice([0, 0.001, 0.01, 0.1, 1]) * rng.random())
                daemon.kill()
                daemon.spawn()
                count += 1
            data = daemon.data
            eventually(lambda data=data: not list(data.glob("*.journal")))
            runs, problems = summaries_in(data)
            numbers, _ = continuity(data)
        assert [run.stage for run in runs] == ["first", "second", "scan", *["hold"] * 3], runs
        assert not problems and all(run.cause == "finished" for run in runs), runs
        assert all(runs[i + 1].start == runs[i].best.values for i in range(3)), runs
        assert numbers == list(range(len(numbers))), numbers
    print(f"{options.campaigns} campaigns came to their end, whole, through {count} kills.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["hold", "kills"])
    parser.add_argument("--shots", type=int, default=1_000_000)
    parser.add_argument("--per-log", type=int, default=20_000)
    parser.add_argument("--campaigns", type=int, default=10)
    options = parser.parse_args()
    {"hold": hold, "kills": kills}[options.what](options)


if __name__ == "__main__":
    main()
