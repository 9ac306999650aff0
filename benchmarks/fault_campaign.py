"""A long run on faulty instruments, with mishaps and kills at random moments.

python benchmarks/fault_campaign.py [--shots 10000] [--faults 0.05] [--kills 200] [--mishaps 200]

The log is then held against what the daemon acknowledged and against the simulator's own record.
The seed fixes what happens, but not the timing. Exits 1 if anything was wrong.
"""

import argparse
import contextlib
import itertools
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import campaign_checks as checks
from campaign_bench import HIGH, LOW, MIRRORS, SENSOR, SUPPLIES, fibre_experiment, knobs_of
from figures import print_table
from measuring import duration
from served_daemon import ServedDaemon, eventually

from shotloop.daemon import open_log
from shotloop.simulators import Bench, Faults, load_simulator

MESSAGES_PER_SHOT = 45
KILLS = ("daemon", "apparatus", "suspend", "daemon", "trainer", "streamer")
MISHAPS = ("power_cycle", "hand", "interlock", "outage", "impair", "interlock", "delete", "damage")
# Seconds within which every knob must be at its safe value.
DEADLINES = {"interlock": 1.0, "death": 2.0, "suspension": 2.0}
CAUSES = {
    "interlock": "A halting interlock",
    "death": "The daemon's death",
    "suspension": "The daemon's suspension",
}


@dataclass
class Tally:
    acknowledged: dict = field(default_factory=dict)
    kills: Counter = field(default_factory=Counter)
    mishaps: Counter = field(default_factory=Counter)
    pauses: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    moments: dict = field(default_factory=lambda: defaultdict(list))
    """By kind, each time from which some supplies had to go safe."""
    delays: dict = field(default_factory=dict)
    attempts: int = 0
    overtaken: int = 0
    problems: list = field(default_factory=list)


class Campaign:
    """Plays the saboteur, the service manager, and the person who resumes a paused run."""

    def __init__(self, daemon, bench, seed):
        self.daemon, self.bench, self.client = daemon, bench, daemon.client
        self.random, self.tally = random.Random(seed), Tally()
        self.events = daemon.client.subscribe()
        self.caught_up = 0

    def run(self, shots, kills, mishaps, seed):
        self.client.start(shots=shots, seed=seed)
        strikes = [(self.kill, kind) for kind in itertools.islice(itertools.cycle(KILLS), kills)]
        strikes += [(self.mishap, k) for k in itertools.islice(itertools.cycle(MISHAPS), mishaps)]
        self.random.shuffle(strikes)
        # The last ones leave time for the rest, should the run be quick.
        moments = sorted(self.random.uniform(2, 0.9 * shots) for _ in strikes)
        for moment, (strike, kind) in zip(moments, strikes, strict=True):
            goal = max(moment, self.client.status()["shots"] + 1)
            self.tend(lambda status, goal=goal: status["shots"] >= goal)
            time.sleep(self.random.uniform(0, 0.03))
            strike(kind)
        status = self.tend(lambda status: False)
        self.events.close()
        return status

    def tend(self, due):
        while True:
            status = self.client.status()
            self.listen()
            if status["state"] in ("paused", "halted"):
                self.tally.pauses[status["cause"]] += 1
                self.client.resume()
            elif status["state"] == "idle" or due(status):
                return status
            time.sleep(0.01)

    def listen(self):
        """Both the events and the answers to `shots` are acknowledgements."""
        answer = self.client.shots(self.caught_up)
        self.caught_up = answer["next"]
        events = iter(lambda: self.events.next(0), None)
        for shot in [*answer["shots"], *(e["shot"] for e in events if e["event"] == "shot")]:
            told = shot["values"], shot["cost"]
            if self.tally.acknowledged.setdefault(shot["number"], told) != told:
                self.tally.problems.append(f"shot {shot['number']} was told in two ways")

    def expect_safe(self, kind, supplies=SUPPLIES):
        self.tally.moments[kind].append((time.time(), supplies))

    def kill(self, victim):
        self.tally.kills[victim] += 1
        daemon = self.daemon
        if victim == "suspend":
            daemon.daemon.send_signal(signal.SIGSTOP)
            self.expect_safe("suspension")
            time.sleep(2.5)
            daemon.daemon.send_signal(signal.SIGCONT)
        elif victim == "daemon":
            self.expect_safe("death")
            daemon.kill()
            if self.random.random() < 0.3:
                daemon.cli("safe", daemon.config)
            if self.random.random() < 0.3:
                daemon.spawn("--resume")
                time.sleep(self.random.uniform(0.3, 1.5))
                daemon.kill()
            daemon.spawn("--resume")
        else:
            pid = daemon.until(lambda status: status["processes"][victim])["processes"][victim]
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            daemon.until(lambda status: status["processes"][victim] != pid)

    def mishap(self, kind):
        self.tally.mishaps[kind] += 1
        getattr(self, kind)()

    def a_knob(self):
        return self.random.choice(list(MIRRORS.values())).split(".", 1)

    def power_cycle(self):
        supply = self.random.choice(SUPPLIES)
        defaults = dict.fromkeys(knobs_of(supply), HIGH + 6)
        self.bench.power_cycle(supply, defaults, seconds=self.random.choice((0, 0.3)))
        time.sleep(0.3)

    def hand(self):
        supply, knob = self.a_knob()
        with self.bench.lock:
            far = LOW - 3 if self.bench.true_value(supply, knob) > 10 else HIGH
            self.bench.turn(supply, knob, far)
        time.sleep(0.3)

    def outage(self):
        name, seconds = self.random.choice([*SUPPLIES, "meter"]), self.random.uniform(1, 3)
        self.bench.outage(name, seconds, silent=self.random.random() < 0.5)
        time.sleep(seconds)

    def impair(self):
        """One knob is slow, rounds or clamps for the next few shots."""
        supply, knob = self.a_knob()
        clamp = self.bench.true_value(supply, knob) + 0.1
        kinds = ({"speed": 100.0}, {"step": 0.01, "decimals": 2}, {"limits": (0, clamp)})
        self.bench.impair(supply, knob, **self.random.choice(kinds))
        goal = self.client.status()["shots"] + 10
        self.tend(lambda status: status["shots"] >= goal)
        self.bench.impair(supply, knob)

    def interlock(self):
        """Sometimes while the daemon is suspended, or the other supply is silent."""
        also, daemon = self.random.choice(("", "suspended", "outage")), self.daemon.daemon
        if also == "suspended":
            daemon.send_signal(signal.SIGSTOP)
        elif also == "outage":
            self.bench.outage("keysight", 1.5, silent=True)
        self.bench.hold(*SENSOR, 1.0)
        self.expect_safe("interlock", ["rigol"] if also == "outage" else SUPPLIES)
        time.sleep(1.6 if also else 0)
        daemon.send_signal(signal.SIGCONT)
        self.daemon.until(lambda status: status["parked"] or status["state"] == "idle")
        self.bench.hold(*SENSOR, None)

    def files(self, pattern):
        return list((self.daemon.folder / "data").glob(pattern))

    def delete(self):
        for file in self.files(self.random.choice(("*.journal*", "*.h5", "*.*"))):
            file.unlink(missing_ok=True)

    def damage(self):
        """To the journal of a daemon that is dead. Shots that were in no other file would go."""
        self.client.pause()
        status = self.daemon.until(lambda status: status["state"] not in ("running", "pausing"))

        def log_is_level():
            with contextlib.suppress(ValueError), open_log(status["log"]) as log:
                return len(log) >= status["shots"]

        eventually(log_is_level)
        self.daemon.kill()
        for file in self.files("*.journal") + self.files("*-wal"):
            data, how = bytearray(file.read_bytes()), self.random.choice(("flip", "cut", "delete"))
            at = self.random.randrange(max(1, len(data)))
            data[at:] = (
                b""
                if how == "cut"
                else bytes(byte ^ 1 for byte in data[at : at + 1]) + data[at + 1 :]
            )
            file.unlink() if how == "delete" else file.write_bytes(data)
        self.daemon.spawn("--resume")


def note_queries(instrument):
    """Have the bench record when a setting is read back, too."""
    report = instrument.report

    def noting(name, reply):
        instrument.note("asked", name, None)
        return report(name, reply)

    instrument.report = noting


def campaign(folder, *, shots, faults, kills, mishaps, seed, timeout=0.2):
    """Returns the tally, the log's rows and the bench's record."""
    sabotage = Faults(rate=faults / MESSAGES_PER_SHOT, delay=1.5 * timeout, seed=seed)
    with Bench(load_simulator("fibre", seed), faults=sabotage, serial=["keysight"]) as bench:
        for supply in SUPPLIES:
            note_queries(bench.instruments[supply])
        with ServedDaemon(fibre_experiment(bench, timeout=timeout), folder) as daemon:
            driver = Campaign(daemon, bench, seed)
            status = driver.run(shots, kills, mishaps, seed)
        tally, record = driver.tally, bench.record()
    with open_log(status["log"]) as log:
        rows, tally.attempts = log.rows(), len(log.attempts)
    tally.faults.update(event.quantity for event in record if event.kind == "fault")
    tally.statuses.update(map(str, (row.status for row in rows)))
    tally.overtaken = len(checks.overtaken_writes(record))
    for kind, moments in tally.moments.items():
        tally.delays[kind] = list(checks.seconds_to_safe(record, moments))
    tally.problems += checks.lost_shots(tally.acknowledged, rows)
    tally.problems += checks.misattributed_shots(rows, record)
    tally.problems += checks.crossed_by_shots(rows)
    tally.problems += checks.crossed_by_writes(record)
    if sum(event.kind == "shot" for event in record) > len(rows) + tally.attempts:
        tally.problems.append("the bench fired more shots than the log has rows and attempts")
    if status["cause"] != "finished":
        tally.problems.append(f"the run did not finish: {status['reason']}")
    return tally, rows, record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=10_000)
    parser.add_argument("--faults", type=float, default=0.05, help="faults for each shot")
    parser.add_argument("--kills", type=int, default=200, help="kills and suspensions")
    parser.add_argument("--mishaps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", help="an empty folder in which to leave the log and the output")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        tally, rows, _ = campaign(options.pop("keep") or scratch, **options)
    for name in ("statuses", "faults", "kills", "mishaps", "pauses"):
        print(f"{name}: {dict(getattr(tally, name))}", file=sys.stderr)
    for kind, delays in tally.delays.items():
        tally.problems += [f"safe {s:.2f} s after {kind}" for s in delays if s > DEADLINES[kind]]
    print(
        f"{len(rows):,} shots met {tally.faults.total()} faults on the wire, {tally.kills.total()} "
        f"kills or suspensions, and {tally.mishaps.total()} mishaps.\n"
        f"Shots lost or misattributed, limits crossed, deadlines missed: {len(tally.problems)}.\n"
        f"Writes that a hand or a reset overtook, which are not counted: {tally.overtaken}.\n"
    )
    print_table(
        ["Every knob is at its safe value after", "Median", "Worst", "Tries"],
        (
            [CAUSES[kind], duration(statistics.median(delays)), duration(max(delays)), len(delays)]
            for kind, delays in sorted(tally.delays.items())
        ),
    )
    sys.exit("\n".join(tally.problems[:20]) or None)


if __name__ == "__main__":
    main()
