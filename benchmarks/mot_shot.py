"""Times a 63-parameter `mot` shot over sockets: three uploads, a trigger, a trace and two numbers.

The simulated instruments run in a process of their own, and their time counts. Only the physics
is taken off. On a busy machine the processor time of the two is the steadier figure.

    python benchmarks/mot_shot.py [--shots 500]
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
from figures import print_table
from measuring import duration

import shotloop.drivers.transport  # noqa: F401 (so that loading PyVISA is not timed)
from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.bring_up import BringUp
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.readings import arm_for_readings, read_into
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.simulation.example_files import Example
from shotloop.simulators import Bench


def serve(path, pipe):
    """Serve the bench until told to stop, then send back how long each shot's physics took."""
    example, physics = Example("mot", 0, {}), []
    measure = example.simulator.measure

    def timed(*arguments):
        began = time.thread_time()
        readings = measure(*arguments)
        physics.append(time.thread_time() - began)
        return readings

    example.simulator.measure = timed
    with Bench(example.simulator, keep=100) as bench:
        example.write(path, bench.addresses)
        pipe.send("ready")
        began = time.process_time()
        pipe.recv()
        pipe.send((physics, time.process_time() - began - sum(physics)))


def time_shots(experiment, shots):
    rig, random, seconds = InstrumentSet(experiment), np.random.default_rng(0), []
    knobs = Actuators(rig)
    bring_up = BringUp(knobs)
    bring_up.prepare(experiment.space.start, lambda seconds: None)
    for _ in range(shots):
        values = {name: random.uniform(0, 5, 21).tolist() for name in experiment.parameters}
        began = time.perf_counter()
        knobs.move(values, time.sleep)
        arm_for_readings(rig)
        for trigger in experiment.shot.triggers:
            rig.do(trigger)
        read_into(rig, {})
        bring_up.verify()
        seconds.append(time.perf_counter() - began)
    rig.close()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shots", type=int, default=500)
    shots = parser.parse_args().shots
    with tempfile.TemporaryDirectory() as folder:
        path, (here, there) = Path(folder) / "mot.toml", multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(path, there), daemon=True).start()
        here.recv()
        experiment, began = load_experiment(path), time.process_time()
        whole = time_shots(experiment, shots)
        drivers = time.process_time() - began
        here.send("stop")
        physics, instruments = here.recv()
    median, worst = np.percentile(np.subtract(whole, physics), [50, 99])
    print_table(
        ["Beyond the physics, median", "99th percentile", "CPU: drivers", "Simulated instruments"],
        [map(duration, (median, worst, drivers / shots, instruments / shots))],
    )


if __name__ == "__main__":
    main()
