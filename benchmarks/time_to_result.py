"""Wall-clock time to the same result: the real daemon, M-LOOP's default mode and Optuna's GP.

Each tuner is launched afresh on a simulator whose shots take real time, and gets the same number
of seconds on one core, start-up included. We follow the true cost of the setting that it would hand
over: the daemon's `best`, or a peer's lowest measurement. Runs already in `--keep` are skipped.

    python benchmarks/time_to_result.py --peer-python PYTHON [--keep runs.jsonl]

PYTHON has shotloop's optimiser and simulators, and benchmarks/strategies/requirements.txt.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from figures import print_table

from shotloop.simulators import load_simulator

# Simulator, seconds a shot, seconds a run.
CASES = [("fibre", 0.1, 30), ("fibre", 1.0, 80), ("mot", 0.1, 60), ("mot", 1.0, 150)]
PEERS = ("optuna", "m-loop")
RIG = """
import time
from shotloop.simulators import load_simulator
simulator = load_simulator({name!r}, {seed})
def shot(values):
    time.sleep({seconds})
    return simulator.cost(simulator(values))
"""


def through_the_daemon(name, seconds, limit, seed):
    import tomlkit
    from served_daemon import ServedDaemon

    simulator, trail = load_simulator(name, seed), []
    parameters = {
        knob.name: {"min": knob.min, "max": knob.max, "start": simulator.start[knob.name]}
        | ({"knots": knob.knots} if knob.knots else {})
        for knob in simulator.parameters
    }
    text = tomlkit.dumps(
        {"optimizer": {"seed": seed}, "shot": {"function": "rig.py:shot"}, "parameters": parameters}
    )
    lab = ServedDaemon(text, rig=RIG.format(name=name, seed=seed, seconds=seconds))
    began = time.time()
    lab.spawn("--start")
    while time.time() - began < limit:
        if (status := lab.client.status())["best"]:
            cost = simulator.true_cost(status["best"]["values"], status["shots"])
            trail.append([time.time() - began, cost])
        time.sleep(0.25)
    lab.kill()
    return {"trail": trail, "shots": status["shots"], "fallbacks": status["fallbacks"]}


def through_a_peer(tuner, python, name, seconds, limit, seed):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, Path(__file__).resolve(), "peer", tuner, name, str(seconds), str(seed)]
        began = time.time()
        peer = subprocess.Popen(command, cwd=folder, start_new_session=True)
        with contextlib.suppress(subprocess.TimeoutExpired):
            raise RuntimeError(f"{tuner} exited early, with status {peer.wait(limit)}")
        os.killpg(peer.pid, signal.SIGKILL)
        peer.wait()
        lines = (Path(folder) / "trail").read_text().splitlines()
    trail = [[moment - began, cost] for moment, cost in map(json.loads, lines)]
    return {"trail": trail, "shots": len(trail)}


def be_a_peer(tuner, name, seconds, seed):
    from strategies import contenders

    class TimedRun(contenders.Run):
        def fire(self, x):
            time.sleep(float(seconds))
            cost = super().fire(x)
            with Path("trail").open("a") as trail:
                print(json.dumps([time.time(), self.curve[-1]]), file=trail)
            return cost

    run = TimedRun(name, int(seed), shots=10**9)
    if tuner == "optuna":
        contenders.optuna(run)
        return

    from mloop.controllers import create_controller
    from mloop.interfaces import Interface

    class Apparatus(Interface):
        def get_next_cost_dict(self, request):
            cost = run.fire(request["params"])
            return {"bad": True} if cost is None else {"cost": cost}

    box = {"min_boundary": np.zeros(run.space.dim), "max_boundary": np.ones(run.space.dim)}
    apparatus = Apparatus(console_log_level=40)
    create_controller(apparatus, num_params=run.space.dim, first_params=run.start, **box).optimize()


def gain_curve(runs, name, moments):
    """The median over seeds of the gain over the start, made never to fall."""
    curves = []
    for run in runs:
        simulator = load_simulator(name, run["seed"])
        start = simulator.true_cost(simulator.start)
        times, costs = np.array([[0.0, start], *run["trail"]], dtype=float).T
        curves.append(np.nan_to_num(start - costs)[np.searchsorted(times, moments, "right") - 1])
    return np.minimum.accumulate(np.median(curves, axis=0)[::-1])[::-1]


def summary(rows, tuners, name, seconds, limit):
    """When each stays above 95% of the better peer's final gain."""
    moments, case = np.linspace(0, limit, 601), [r for r in rows if r["case"] == [name, seconds]]
    runs = {tuner: [run for run in case if run["tuner"] == tuner] for tuner in tuners}
    gains = [gain_curve(made, name, moments) for made in runs.values()]
    theirs = max(gain[-1] for gain in gains[1:])
    reached = (moments[gain >= 0.95 * theirs] for gain in gains)
    fallbacks, shots = (sum(run[key] for run in runs["shotloop"]) for key in ("fallbacks", "shots"))
    return [
        f"`{name}`",
        f"{seconds:g} s",
        *(f"{times[0]:.1f} s" if len(times) else "never" for times in reached),
        f"{gains[0][-1] / theirs:.2f} at {limit} s",
        f"{fallbacks / shots:.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    keep, tuners = arguments.keep, ["shotloop", *arguments.peers]
    rows = list(map(json.loads, keep.read_text().splitlines())) if keep and keep.exists() else []
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for seed, case, tuner in itertools.product(arguments.seeds, CASES, tuners):
        key = {"case": list(case[:2]), "tuner": tuner, "seed": seed}
        if any(key.items() <= row.items() for row in rows):
            continue
        if tuner == "shotloop":
            rows.append(key | through_the_daemon(*case, seed))
        else:
            rows.append(key | through_a_peer(tuner, arguments.peer_python, *case, seed))
        if keep:
            keep.write_text("".join(json.dumps(row) + "\n" for row in rows))
    print_table(
        ["Simulator", "Shot", *tuners, "shotloop's final gain over the peer's", "Fallback shots"],
        (summary(rows, tuners, *case) for case in CASES),
    )


if __name__ == "__main__":
    be_a_peer(*sys.argv[2:]) if sys.argv[1:2] == ["peer"] else main()
