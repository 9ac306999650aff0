"""Wall-clock time to the same result: the real daemon, M-LOOP's default mode and Optuna's GP.

Each tuner is launched afresh on a simulator whose shots take real time, and gets the same number
of seconds, start-up included. We follow the noise-free cost of the setting that it would hand
over: the daemon's `best`, or a peer's lowest measurement. Runs already in the file are skipped.

    python benchmarks/time_to_result.py runs.jsonl --peer-python PYTHON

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

from shotloop.simulators import load_simulator

# Simulator, seconds a shot, seconds a run.
CASES = [("fibre", 0.1, 30), ("fibre", 1.0, 80), ("mot", 0.1, 60), ("mot", 1.0, 150)]
TUNERS = ("shotloop", "optuna", "m-loop")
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
    with tempfile.TemporaryDirectory() as folder:
        lab = ServedDaemon(folder, text, rig=RIG.format(name=name, seed=seed, seconds=seconds))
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


def summarise(rows):
    for name, seconds, limit in CASES:
        runs = {
            t: [r for r in rows if r["case"] == [name, seconds] and r["tuner"] == t] for t in TUNERS
        }
        runs = {tuner: made for tuner, made in runs.items() if made}
        if "shotloop" not in runs or len(runs) < 2:
            continue
        moments = np.linspace(0, limit, 601)
        gains = {tuner: gain_curve(runs[tuner], name, moments) for tuner in runs}
        goal = 0.95 * max(gains[peer][-1] for peer in runs if peer != "shotloop")
        print(f"{name}, {seconds} s shots: time to 95% of the better peer's gain at {limit} s")
        for tuner, gain in gains.items():
            reached = f"{moments[np.argmax(gain >= goal)]:.1f} s" if gain[-1] >= goal else "never"
            shots = sum(run["shots"] for run in runs[tuner])
            fallbacks = sum(run.get("fallbacks", 0) for run in runs[tuner]) / shots
            print(
                f"  {tuner:9} {reached:>8}  final gain {gain[-1]:.4g}"
                f"  {shots / len(runs[tuner]):.0f} shots  {len(runs[tuner])} seeds"
                + (f"  {fallbacks:.1%} fallbacks" if tuner == "shotloop" else "")
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--tuners", nargs="*", choices=TUNERS, default=TUNERS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()

    def read():
        arguments.runs.touch()
        return [json.loads(line) for line in arguments.runs.read_text().splitlines()]

    for seed, case, tuner in itertools.product(arguments.seeds, CASES, arguments.tuners):
        key = {"case": list(case[:2]), "tuner": tuner, "seed": seed}
        if any(key.items() <= row.items() for row in read()):
            continue
        if tuner == "shotloop":
            result = through_the_daemon(*case, seed)
        else:
            result = through_a_peer(tuner, arguments.peer_python, *case, seed)
        with arguments.runs.open("a") as file:
            print(json.dumps(key | result), file=file)
    summarise(read())


if __name__ == "__main__":
    be_a_peer(*sys.argv[2:]) if sys.argv[1:2] == ["peer"] else main()
