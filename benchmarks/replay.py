"""Times `shotloop replay` on long logs: python benchmarks/replay.py [SHOTS]

The overhead is the whole command, start-up and the new log included, less the simulator's physics.
"""

import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import numpy as np

from shotloop.daemon.apparatus.outcome import storable
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.config.parameters import describe, space_from
from shotloop.daemon.log.records import Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.drivers import Trace
from shotloop.simulators import load_simulator

SHOTLOOP = str(Path(sys.executable).with_name("shotloop"))


def example_header(name, seed=0, options=None):
    """The header that the daemon would write for a simulator's experiment file."""
    experiment = load_experiment(resources.files("shotloop.examples") / f"{name}.toml")
    start = load_simulator(name, seed, options).start
    return Header(
        name,
        {
            key: {"start": start[key]} | keys
            for key, keys in describe(experiment.parameters).items()
        },
        created=0.0,
        constraints=experiment.constraints,
        experiment=experiment.text,
        objective=experiment.objective.model_dump(exclude_none=True),
        simulation={"name": name, "seed": seed, "options": options or {}},
    )


def fired(simulator, number, values, source="random"):
    """The simulator's next shot, as the daemon would log it."""
    readings = simulator(values)
    cost = simulator.cost(readings)
    kept = storable({name: Trace(x) if np.ndim(x) else x for name, x in readings.items()})[0]
    if cost is None:
        return Shot(number, values, math.nan, status="bad", source=source, readings=kept)
    return Shot(number, values, cost, source=source, readings=kept)


def random_shots(header, count, scale=0.05):
    space, rng = space_from(header.parameters, header.constraints), np.random.default_rng(0)
    simulator = load_simulator(**header.simulation)
    settings = (space.near(space.start, rng, scale) for _ in range(count))
    return [fired(simulator, number, values) for number, values in enumerate(settings, 1)]


def child_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(name, count, folder):
    header, path = example_header(name), folder / f"{name}.h5"
    shots = random_shots(header, count)
    write_log(path, header, shots)

    simulator, began = load_simulator(name), time.process_time()
    for shot in shots:
        simulator(shot.values)
    physics = time.process_time() - began

    began, before = time.perf_counter(), child_seconds()
    done = subprocess.run([SHOTLOOP, "replay", path, "--json"], capture_output=True, check=True)
    wall, cpu = time.perf_counter() - began, child_seconds() - before
    assert json.loads(done.stdout)["shots"] == count
    print(
        f"{name:<10} {count} shots, {path.stat().st_size / 1e6:5.1f} MB: physics {physics:.2f} s, "
        f"overhead {wall - physics:.2f} s by the clock and {cpu - physics:.2f} s of CPU"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for simulator_name in ("fibre", "quadratic", "mot"):
            measure(simulator_name, int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(scratch))
