"""A long run against faulty instruments, with processes killed at random moments.

python benchmarks/fault_campaign.py [--shots 10000] [--faults 0.05] [--kills 200] [--seed 0]

The log is then held against what the daemon acknowledged and against the simulator's own record.
The seed fixes the faults and the kills, but not the timing. Exits 1 if anything was wrong.
"""

import argparse
import bisect
import contextlib
import itertools
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field

from served_daemon import ServedDaemon

from shotloop.daemon import open_log
from shotloop.simulators import Bench, Faults, load_simulator

LOW, HIGH, START, SAFE = 6.0, 18.0, 12.0, 0.0  # volts
MAX_STEP, MAX_SLEW = 2.0, 400.0
MAX_SUM = 28.0  # of the first mirror's two voltages
RESOLUTION = 1e-3
MIRRORS = {
    "mirror1_x": "rigol.ch1.voltage",
    "mirror1_y": "rigol.ch2.voltage",
    "mirror2_x": "keysight.ch2.voltage",
    "mirror2_y": "keysight.ch3.voltage",
}
DRIVERS = {"rigol": "rigol-dp800", "keysight": "keysight-e36300", "meter": "thorlabs-pm100"}
MESSAGES_PER_SHOT = 16
VICTIMS = ("daemon", "daemon", "apparatus", "trainer", "streamer")


def fibre_experiment(bench, *, timeout, max_slew=MAX_SLEW):
    """The fibre bench's mirrors, with every kind of limit and an interlock that never trips."""
    instruments = (
        f'[instruments.{name}]\ndriver = "{driver}"\naddress = "{bench.addresses[name]}"\n'
        f"timeout = {timeout}\n"
        for name, driver in DRIVERS.items()
    )
    parameters = (
        f'[parameters.{name}]\nsets = "{knob}"\nmin = {LOW}\nmax = {HIGH}\nstart = {START}\n'
        f"safe = {SAFE}\nmax_step = {MAX_STEP}\nmax_slew = {max_slew}\n"
        for name, knob in MIRRORS.items()
    )
    return f"""
constraints = ["mirror1_x + mirror1_y <= {MAX_SUM}"]
{"".join(instruments)}
{"".join(parameters)}
[optimizer]
strategy = "de"
[shot]
read = {{ power = "meter.power" }}
[objective]
maximize = "power"
[interlocks.piezo]
read = "rigol.ch1.measured_current"
max = 0.1
"""


@dataclass
class Tally:
    acknowledged: dict = field(default_factory=dict)
    kills: Counter = field(default_factory=Counter)
    pauses: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    attempts: int = 0
    problems: list = field(default_factory=list)


class Campaign:
    """Plays the saboteur, the service manager, and the person who resumes a paused run."""

    def __init__(self, daemon, seed):
        self.daemon, self.random, self.tally = daemon, random.Random(seed), Tally()
        self.events = daemon.client.subscribe()
        self.caught_up = 0

    def run(self, shots, kills, seed):
        self.daemon.client.start(shots=shots, seed=seed)
        # The last kills leave time for the rest, should the run be quick.
        moments = sorted(self.random.uniform(0, 0.95 * shots) for _ in range(kills))
        while self.tally.kills.total() < kills:
            moment = moments[self.tally.kills.total()]
            self.tend(lambda status, moment=moment: status["shots"] >= moment)
            self.strike(spare_kills=kills - self.tally.kills.total() - 1)
        status = self.tend(lambda status: False)
        self.events.close()
        return status

    def tend(self, due):
        while True:
            status = self.daemon.client.status()
            self.listen()
            if status["state"] in ("paused", "halted"):
                self.tally.pauses[status["cause"]] += 1
                self.daemon.client.resume()
            if status["state"] == "idle" or due(status):
                return status
            time.sleep(0.01)

    def listen(self):
        """Both the events and the answers to `shots` are acknowledgements."""
        answer = self.daemon.client.shots(self.caught_up)
        self.caught_up = answer["next"]
        events = iter(lambda: self.events.next(0), None)
        for shot in [*answer["shots"], *(e["shot"] for e in events if e["event"] == "shot")]:
            told = shot["values"], shot["cost"]
            if self.tally.acknowledged.setdefault(shot["number"], told) != told:
                self.tally.problems.append(f"shot {shot['number']} was told in two ways")

    def strike(self, spare_kills):
        time.sleep(self.random.uniform(0, 0.03))
        victim, also_safe, again = self.random.choice(VICTIMS), *self.random.choices((0, 1), k=2)
        if victim != "daemon":
            status = self.daemon.until(lambda status: status["processes"][victim])
            with contextlib.suppress(ProcessLookupError):
                os.kill(status["processes"][victim], signal.SIGKILL)
                self.tally.kills[victim] += 1
            self.daemon.until(lambda now: now["processes"][victim] != status["processes"][victim])
            return
        self.daemon.kill()
        self.tally.kills["daemon"] += 1
        if also_safe:
            self.daemon.cli("safe", self.daemon.config)
        if again and spare_kills:
            self.daemon.spawn("--resume")
            time.sleep(self.random.uniform(0.3, 1.5))
            self.daemon.kill()
            self.tally.kills["daemon, while it restarted"] += 1
        self.daemon.spawn("--resume")


def lost_shots(acknowledged, rows):
    logged = {row.number: (row.values, row.cost if row.status == "ok" else None) for row in rows}
    if len(logged) != len(rows):
        yield "a shot number was used twice"
    for number, told in acknowledged.items():
        if logged.get(number) != told:
            yield f"shot {number} was acknowledged as {told}, but logged as {logged.get(number)}"


def misattributed_shots(rows, record):
    """Each good row must be a shot that the bench fired in that time, at that setting."""
    fired = [event for event in record if event.kind == "shot"]
    times = [event.time for event in fired]
    for row in (row for row in rows if row.status == "ok"):
        during = fired[bisect.bisect(times, row.started) : bisect.bisect(times, row.finished)]
        if not any(
            shot.value["readings"]["power"] == row.readings["power"] == -row.cost
            and all(abs(shot.value["values"][k] - row.values[k]) <= RESOLUTION for k in MIRRORS)
            for shot in during
        ):
            yield f"shot {row.number} is not what the bench fired: {row} against {during}"


def crossed_by_shots(record):
    previous, hung = None, False
    for event in record:
        if event.kind == "fault" and event.instrument == "meter":
            hung = event.quantity == "hang" and event.value.startswith(("MEAS", "READ"))
        if event.kind != "shot":
            continue
        # A meter that hung reads whenever it wakes, which may be in the middle of a safe ramp.
        if hung:
            previous, hung = None, False
            continue
        values, where = event.value["values"], f"the bench's shot {event.value['index']}"
        if values["mirror1_x"] + values["mirror1_y"] > MAX_SUM + RESOLUTION:
            yield f"{where} broke the constraint: {values}"
        for name in MIRRORS:
            if not LOW <= values[name] <= HIGH:
                yield f"{where} had {name} at {values[name]}"
            if previous and abs(values[name] - previous[name]) > MAX_STEP + RESOLUTION:
                yield f"{where} stepped {name} from {previous[name]} to {values[name]}"
        previous = values


def crossed_by_writes(record):
    for name, knob in MIRRORS.items():
        writes = [
            (event.time, event.value)
            for event in record
            if event.kind == "set" and f"{event.instrument}.{event.quantity}" == knob
        ]
        for (then, old), (now, new) in itertools.pairwise([(0.0, START), *writes]):
            if not SAFE <= new <= HIGH:
                yield f"{name} was set to {new}"
            if abs(new - old) > min(MAX_STEP, MAX_SLEW * (now - then)) + RESOLUTION:
                yield f"{name} went from {old} to {new} in {now - then:.4f} s"
        if (last := writes[-1][1] if writes else START) != SAFE:
            yield f"{name} was left at {last}"


def campaign(folder, *, shots, faults, kills, seed, timeout=0.2):
    """Returns the tally, the log's rows and the bench's record."""
    sabotage = Faults(rate=faults / MESSAGES_PER_SHOT, delay=1.5 * timeout, seed=seed)
    with Bench(load_simulator("fibre", seed), faults=sabotage) as bench:
        with ServedDaemon(folder, fibre_experiment(bench, timeout=timeout)) as daemon:
            driver = Campaign(daemon, seed)
            status = driver.run(shots, kills, seed)
        tally, record = driver.tally, bench.record()
    with open_log(status["log"]) as log:
        rows, tally.attempts = log.rows(), len(log.attempts)
    tally.faults.update(event.quantity for event in record if event.kind == "fault")
    tally.statuses.update(row.status for row in rows)
    tally.problems += lost_shots(tally.acknowledged, rows)
    tally.problems += misattributed_shots(rows, record)
    tally.problems += crossed_by_shots(record)
    tally.problems += crossed_by_writes(record)
    if sum(event.kind == "shot" for event in record) > len(rows) + tally.attempts:
        tally.problems.append("the bench fired more shots than the log has rows and attempts")
    if status["cause"] != "finished":
        tally.problems.append(f"the run did not finish: {status['reason']}")
    return tally, rows, record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=10_000)
    parser.add_argument("--faults", type=float, default=0.05, help="faults for each shot")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", help="an empty folder in which to leave the log and the output")
    options = vars(parser.parse_args())
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        tally, rows, _ = campaign(options.pop("keep") or scratch, **options)
    print(f"{len(rows)} shots in {time.monotonic() - began:.0f} s: {dict(tally.statuses)}")
    print(f"{len(tally.acknowledged)} acknowledged; {tally.attempts} failed attempts")
    for name in ("faults", "kills", "pauses"):
        print(f"{getattr(tally, name).total()} {name}: {dict(getattr(tally, name))}")
    print(f"{len(tally.problems)} shots lost or misattributed, or limits crossed")
    print("".join(f"  {problem}\n" for problem in tally.problems[:20]), end="")
    sys.exit(bool(tally.problems))


if __name__ == "__main__":
    main()
