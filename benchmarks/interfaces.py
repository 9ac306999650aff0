"""Times the daemon through each way of using it, on small inputs and on very large ones.

python benchmarks/interfaces.py
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
from figures import print_table
from measuring import duration, seconds
from served_daemon import ServedDaemon, knobs

from shotloop.daemon import open_log
from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.core.records import Connected, Shot, ShotIssued, ShotRequest
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.run.plans import first_records

EXTERNAL, FUNCTION = "shot.external = true\n", 'shot.function = "rig.py:shot"\n'


def starting():
    lab = ServedDaemon(FUNCTION + knobs(63), rig="def shot(values): return values['p0']")
    began = time.time()
    lab.spawn("--start")
    lab.client.status()
    answers = time.time() - began
    lab.until(lambda status: status["shots"])
    first = lab.client.shots()["shots"][0]["started"] - began
    yield "From launch, until the daemon answers; until the first shot", [answers, first]
    lab.client.stop()
    lab.until(state="idle")
    commands = (["--help"], ["status"], ["check", lab.config])
    taken = [seconds(partial(lab.cli, *command), 5) for command in commands]
    yield "`shotloop --help`; `status`; `check`", taken
    lab.kill()


def bus(parameters):
    random = np.random.default_rng(0)
    with ServedDaemon(EXTERNAL + knobs(parameters)) as lab:
        client = lab.client
        client.start()

        def shot():
            # Noise alone would now and then be paused as a lost signal.
            asked = client.ask()
            client.tell(asked["shot"], sum(asked["values"].values()) + random.normal(0, 0.01))

        return seconds(shot, 1000), seconds(client.status, 200), seconds(client.shots, 3)


def traces(points):
    rig = f"import numpy\ntrace = numpy.ones({points})\n"
    rig += "def shot(values): return {'cost': values['p0'], 't': trace}"
    with ServedDaemon(FUNCTION + knobs(2), rig=rig) as lab:
        lab.client.start(shots=19)
        with lab.log() as log:
            yield np.median(np.diff(log.shots["started"]))
    trace = np.random.default_rng(0).normal(size=points)
    with ServedDaemon(EXTERNAL + knobs(2)) as lab:
        client = lab.client
        client.start()
        yield seconds(lambda: client.tell(client.ask()["shot"], 0, readings={"t": trace}), 9)


def commands():
    yield from starting()
    names = ("`ask` and `tell`", "`status`", "One reply of `shots`, of up to 1,000 rows")
    for name, *taken in zip(names, *map(bus, (2, 63, 200)), strict=True):
        yield f"{name}, with 2; 63; 200 parameters", taken
    for points in (1000, 1_000_000):
        yield f"A shot with {points:,} points of trace, by a function; over the bus", traces(points)


def leave_journal(config, shots):
    """What a daemon that was killed after so many shots leaves behind."""
    experiment, random = load_experiment(config), np.random.default_rng(0)
    experiment.data_folder.mkdir()
    journal = Journal(experiment.data_folder / "crashed.journal", create=True)
    records = [*first_records(experiment, Plan(), time.time(), {}), Connected()]
    for number in range(shots):
        point = random.random(len(experiment.parameters))
        values = dict(zip(experiment.parameters, point.tolist(), strict=True))
        cost = float(point @ point + random.normal())
        records += [
            ShotIssued(number, ShotRequest(values, "gp"), 0.0),
            Shot(number, values, cost, source="gp"),
        ]
        if len(records) > 10_000 or number == shots - 1:
            journal.commit(records)
            records = []
    journal.close()


def recovery(shots, parameters):
    lab = ServedDaemon(EXTERNAL + knobs(parameters))
    leave_journal(lab.config, shots)
    began = time.perf_counter()
    with lab:
        path = Path(lab.client.status()["log"])
        taken = [time.perf_counter() - began]
        while not path.exists():
            time.sleep(0.02)
        taken.append(time.perf_counter() - began)
        lab.client.stop()
        taken.append(seconds(lambda: lab.until(state="idle")))
    taken.append(seconds(lambda: open_log(path).columns(), 3))
    return f"{shots:,} × {parameters}", *map(duration, taken)


if __name__ == "__main__":
    print_table(["What", "Time"], ((what, "; ".join(map(duration, t))) for what, t in commands()))
    after = ["After a crash: daemon answers", "Log is whole again"]
    print_table(
        ["Shots × parameters", *after, "Closing the log", "Reading every column"],
        (recovery(*size) for size in [(10, 2), (10_000, 63), (100_000, 63), (100_000, 200)]),
    )
