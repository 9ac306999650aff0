"""The daily routine on a real daemon. Linux only.

python benchmarks/daily.py history [--days 365]    the first shot and the model, after many logs
python benchmarks/daily.py hold [--shots 1000000]  memory, journal and restart time in a long hold
python benchmarks/daily.py kills [--campaigns 10]  campaigns that are killed at random moments
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from long_run_memory import resident_megabytes
from served_daemon import ServedDaemon, eventually

from shotloop.daemon import open_log
from shotloop.daemon.core.codec import plain
from shotloop.daemon.core.enums import Basis, EndCause
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.core.results import Best, RunResult
from shotloop.daemon.log.summary import summaries_in
from shotloop.daemon.log.writer import write_log

KNOBS = {f"x{i}": {"min": 0.0, "max": 1.0, "start": 0.45} for i in range(10)}
TABLES = 'shot.function = "lab.py:shot"\n' + "".join(
    f"parameters.{name} = {{ min = 0, max = 1, start = 0.45 }}\n" for name in KNOBS
)
SHOT = """
import math, random, time

def shot(values):
    time.sleep(%g)
    centre = 0.5 + 0.02 * math.sin(time.time() / 60)
    return -math.exp(-sum((x - centre) ** 2 for x in values.values()) / 0.1) + random.gauss(0, 0.01)
"""
STAGES = """
stop.shots = 12
[[stages]]
name = "first"
knobs = ["x0", "x1"]
[[stages]]
name = "second"
knobs = ["x2"]
[[stages]]
scan.x0 = { points = 5, span = 0.2 }
[[stages]]
strategy = "hold"
shots = 250
"""


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def write_days(folder, days, shots=150):
    """Each day's shots close in on a peak that has moved a little."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for day in range(days):
        created, centre = time.time() - 86400 * (days - day), rng.normal(0.5, 0.03, len(KNOBS))
        steps = np.geomspace(0.1, 0.02, shots)[:, None] * rng.normal(size=(shots, len(KNOBS)))
        costs = -np.exp(-(steps**2).sum(axis=1) / 0.1) + rng.normal(0, 0.01, shots)
        settings = [dict(zip(KNOBS, x, strict=True)) for x in (centre + steps).clip(0, 1).tolist()]
        rows = [
            Shot(i, settings[i], costs[i], started=created + i, finished=created + i + 1)
            for i in range(shots)
        ]
        name = time.strftime("run_%Y-%m-%d_%H-%M-%S.h5", time.localtime(created))
        best = Best(dict(zip(KNOBS, centre.tolist(), strict=True)), -1.0, 0.005, Basis.CONFIRMED)
        result = RunResult(EndCause.FINISHED, "", shots, best, settings[0], None, None)
        ended = Event(created + shots, "ended", "", plain(result))
        write_log(folder / name, Header("run", KNOBS, created), [*rows, ended])


def history(options):
    print("logs  first shot (s)  first proposal from a model (s)  the trainer's CPU by then (s)")
    for days in (0, options.days):
        text = TABLES + 'optimizer = { warm_start = "recent", from_best = true }'
        with tempfile.TemporaryDirectory() as folder:
            write_days(Path(folder) / "data", days)
            with ServedDaemon(folder, text, lab=SHOT % 0.5) as daemon:
                trainer = daemon.until(lambda now: now["trainer"]["state"] == "ready")["trainer"]
                with daemon.client.subscribe() as events:
                    time.sleep(2)
                    began, before = time.time(), cpu_seconds(trainer["pid"])
                    daemon.client.start()
                    shots = (event["shot"] for event in events if event["event"] == "shot")
                    first = next(shots)["started"] - began
                    proposed = next(s for s in shots if s["source"] not in ("fallback", "start"))
                    ready, cpu = proposed["started"] - began, cpu_seconds(trainer["pid"]) - before
        print(f"{days:4}  {first:14.2f}  {ready:31.2f}  {cpu:29.2f}  {proposed['source']}")


def hold(options):
    text, margin = TABLES + 'optimizer.strategy = "hold"', max(100, options.per_log // 20)
    settings = f"resume = true\nshots_per_log = {options.per_log}"
    with (
        tempfile.TemporaryDirectory() as folder,
        ServedDaemon(folder, text, daemon=settings, lab=SHOT % 0) as daemon,
    ):
        data, status, largest = Path(folder) / "data", daemon.client.start(), 0

        def until(shots):
            nonlocal largest
            while (status := daemon.client.status())["spent"] < shots:
                assert status["state"] == "running", status["reason"]
                sizes = (entry for entry in os.scandir(data) if ".journal" in entry.name)
                largest = max(largest, sum(map(size_of, sizes)))
                time.sleep(0.1)
            return status

        def restart():
            """Just before a log is full, which is when it takes longest."""
            daemon.kill()
            daemon.spawn()
            status = daemon.client.status()
            cpu = cpu_seconds(status["processes"]["daemon"])
            print(f"restart with {status['shots']} shots in the log: {cpu:.2f} s of CPU")

        until(options.per_log - margin)
        restart()
        print(f"{'shots':>8}", *(f"{role:>10}" for role in status["processes"]), "  journals (MB)")
        for tenth in range(1, 11):
            status = until(options.shots * tenth / 10 - margin)
            sizes = (f"{resident_megabytes(pid):10.1f}" for pid in status["processes"].values())
            print(f"{status['spent']:8}", *sizes, f"{largest / 1e6:10.1f}", flush=True)
            largest = 0
        restart()
        daemon.client.stop()
        daemon.until(state="idle")
        numbers, waits = continuity(data)
    assert numbers == list(range(len(numbers))), "a shot is missing"
    print(f"{len(numbers)} shots and attempts in {len(waits) + 1} logs, none missing")
    print(f"between logs: median {1e3 * np.median(waits):.0f} ms, most {1e3 * max(waits):.0f} ms")


def size_of(entry):
    try:
        return entry.stat().st_size
    except FileNotFoundError:
        return 0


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
        with (
            tempfile.TemporaryDirectory() as folder,
            ServedDaemon(folder, TABLES + STAGES, daemon=settings, lab=SHOT % 0.01) as daemon,
        ):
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
            data = Path(folder) / "data"
            eventually(lambda data=data: not list(data.glob("*.journal")))
            runs, problems = summaries_in(data)
            numbers, _ = continuity(data)
        assert [run.stage for run in runs] == ["first", "second", "scan", *["hold"] * 3], runs
        assert not problems and all(run.cause == "finished" for run in runs), runs
        assert all(runs[i + 1].start == runs[i].best.values for i in range(3)), runs
        assert numbers == list(range(len(numbers))), numbers
    print(f"{options.campaigns} campaigns came to their end, whole, through {count} kills")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["history", "hold", "kills"])
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--shots", type=int, default=1_000_000)
    parser.add_argument("--per-log", type=int, default=20_000)
    parser.add_argument("--campaigns", type=int, default=10)
    options = parser.parse_args()
    {"history": history, "hold": hold, "kills": kills}[options.what](options)


if __name__ == "__main__":
    main()
