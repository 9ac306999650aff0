"""Times the daemon through each way of using it, on small inputs and on very large ones.

python benchmarks/interfaces.py
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from served_daemon import ServedDaemon

from shotloop.daemon import open_log
from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.core.records import Connected, Shot, ShotIssued, ShotRequest
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.run.plans import first_records


def experiment(parameters, shot="external = true"):
    knobs = "".join(f"p{i} = {{ min = 0, max = 1 }}\n" for i in range(parameters))
    return f"[shot]\n{shot}\n[parameters]\n{knobs}"


def seconds(work, times=1):
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)


def show(what, taken):
    print(f"{what:68} {1e3 * taken:9.2f} ms", flush=True)


def starting(folder):
    text = experiment(63, 'function = "rig.py:shot"')
    lab = ServedDaemon(folder, text, rig="def shot(values): return values['p0']")
    began = time.time()
    lab.spawn("--start")
    lab.client.status()
    show("daemon answers, from launch", time.time() - began)
    lab.until(lambda status: status["shots"])
    show("first shot, from launch", lab.client.shots()["shots"][0]["started"] - began)
    lab.client.stop()
    lab.until(state="idle")
    show("shotloop --help", seconds(lambda: lab.cli("--help"), 7))
    show("shotloop status", seconds(lambda: lab.cli("status"), 7))
    show("shotloop check", seconds(lambda: lab.cli("check", lab.config), 3))
    lab.kill()


def bus(folder, parameters):
    random = np.random.default_rng(0)
    with ServedDaemon(folder, experiment(parameters)) as lab:
        client = lab.client
        client.start()

        def shot(**readings):
            # Noise alone would now and then be paused as a lost signal.
            asked = client.ask()
            cost = sum(asked["values"].values()) + random.normal(0, 0.01)
            client.tell(asked["shot"], cost, readings=readings)

        show(f"ask and tell, {parameters} parameters", seconds(shot, 1000))
        show(f"status, {parameters} parameters", seconds(client.status, 200))
        show(f"1,000 rows by `shots`, {parameters} parameters", seconds(client.shots, 3))


def traces(folder, points):
    trace = np.random.default_rng(0).normal(size=points)
    with ServedDaemon(folder, experiment(2)) as lab:
        client = lab.client
        client.start()
        taken = seconds(lambda: client.tell(client.ask()["shot"], 0, readings={"t": trace}), 5)
        show(f"ask and tell with a trace of {points:,} points", taken)
    rig = f"import numpy\ntrace = numpy.ones({points})\n"
    rig += "def shot(values): return {'cost': values['p0'], 't': trace}"
    (folder := folder / "function").mkdir()
    with ServedDaemon(folder, experiment(2, 'function = "rig.py:shot"'), rig=rig) as lab:
        lab.client.start(shots=19)
        with lab.log() as log:
            taken = np.median(np.diff(log.shots["started"]))
        show(f"a function's shot with a trace of {points:,} points", taken)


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


def recovery(folder, parameters, shots):
    size = f"{shots:,} shots of {parameters} parameters"
    lab = ServedDaemon(folder, experiment(parameters))
    leave_journal(lab.config, shots)
    began = time.perf_counter()
    with lab:
        path = Path(lab.client.status()["log"])
        show(f"after a crash, daemon answers: {size}", time.perf_counter() - began)
        while not path.exists():
            time.sleep(0.02)
        show(f"after a crash, log is whole: {size}", time.perf_counter() - began)
        lab.client.stop()
        show(f"closing and verifying the log: {size}", seconds(lambda: lab.until(state="idle")))
    show(f"open_log and every column: {size}", seconds(lambda: open_log(path).columns(), 3))


def main():
    cases = [
        (starting,),
        *((bus, parameters) for parameters in (2, 63, 200)),
        *((traces, points) for points in (1000, 1_000_000)),
        *((recovery, *size) for size in [(2, 10), (63, 10_000), (63, 100_000), (200, 100_000)]),
    ]
    for case, *size in cases:
        with tempfile.TemporaryDirectory() as folder:
            case(Path(folder), *size)


if __name__ == "__main__":
    main()
