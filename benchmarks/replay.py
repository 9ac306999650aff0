"""Measures `shotloop replay`.

python benchmarks/replay.py speed   The whole command on 10,000 shots, less the simulator's physics.
python benchmarks/replay.py twin    A twin's answers beside those of the simulator behind its log.
"""

import math
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import numpy as np
from figures import print_table
from measuring import duration, shotloop
from threadpoolctl import threadpool_limits

from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.config.parameters import describe, space_from
from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.log.reader import open_log
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.objective.outcome import storable
from shotloop.daemon.replay.trials import trials
from shotloop.daemon.replay.twin import Twin
from shotloop.drivers import Trace
from shotloop.optimizer import Optimizer
from shotloop.simulators import load_simulator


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


def tuned(header, strategy, count, seed, budgets=()):
    """A run on the simulator: its shots, and the setting that it would keep at each budget."""
    space = space_from(header.parameters, header.constraints)
    simulator, optimizer = load_simulator(**header.simulation), Optimizer(space, strategy, seed)
    shots, kept = [], {}
    for number in range(count):
        proposal = optimizer.ask()
        shots.append(fired(simulator, number, proposal.values, proposal.source))
        optimizer.tell(proposal, shots[-1].cost)
        if len(shots) in budgets:
            best = optimizer.best()
            kept[len(shots)] = best.values if best else space.start
    return shots, kept


def time_replay(name, count, folder):
    header, path = example_header(name), folder / f"{name}.h5"
    shots = random_shots(header, count)
    write_log(path, header, shots)

    simulator, began = load_simulator(name), time.process_time()
    for shot in shots:
        simulator(shot.values)
    physics = time.process_time() - began

    runs = [shotloop("replay", path) for _ in range(3)]
    wall, cpu, _ = np.median(runs, axis=0)
    size = f"{path.stat().st_size / 1e6:.0f} MB"
    return f"`{name}`", size, *map(duration, (physics, wall - physics, cpu - physics))


def speed(folder):
    print_table(
        ["10,000 shots of", "Log", "Physics", "Replay, beyond that", "In CPU time"],
        (time_replay(name, 10_000, folder) for name in ("fibre", "quadratic", "mot")),
    )


def twin_errors(name, folder, logged=150, budgets=(25, 50, 100), runs=3):
    """For each answer, its error as a share of the logged run's gain, and whether it is marked."""
    header = example_header(name, seed=2)
    simulator = load_simulator(**header.simulation)
    start = space_from(header.parameters, header.constraints).start

    def true_cost(values):
        cost = simulator.true_cost(values, logged)
        return simulator.true_cost(start, logged) if cost is None else cost

    truth = {}
    for strategy in ("auto", "de"):
        kept = [tuned(header, strategy, max(budgets), 50 + run, budgets)[1] for run in range(runs)]
        truth |= {(strategy, n): np.median([true_cost(run[n]) for run in kept]) for n in budgets}
    for maker in ("auto", "de"):
        write_log(folder / "run.h5", header, tuned(header, maker, logged, seed=99)[0])
        with open_log(folder / "run.h5") as log:
            twin = Twin(log)
        for strategy in ("auto", "de"):
            # The same seeds as on the simulator, so that luck does not pass for the twin's error.
            for trial in trials(twin, strategy, budgets, runs=runs, seed=50):
                real = twin.share_of_gain(truth[strategy, trial["shots"]])
                if real is None:
                    print(f"{name} logged by {maker}: no clear gain", file=sys.stderr)
                    break
                print(
                    f"{name} logged by {maker}, {strategy} for {trial['shots']}: twin "
                    f"{trial['share']:z.0%}, simulator {real:z.0%}{' FAR' * trial['far']}",
                    file=sys.stderr,
                )
                yield trial["share"] - real, trial["far"]


def twin_accuracy(folder):
    names = ("fibre", "quadratic", "qubit", "evaporation", "mot")
    found = [answer for name in names for answer in twin_errors(name, folder)]
    rows = []
    for label, marked in (("Not marked", False), ("Marked `FAR`", True)):
        errors = np.abs([error for error, far in found if far == marked])
        rows.append([label, len(errors), f"{np.median(errors):.0%}", f"{errors.max():.0%}"])
    print_table(["A twin's answers", "Count", "Median error, of the run's gain", "Worst"], rows)


if __name__ == "__main__":
    measures = {"speed": speed, "twin": twin_accuracy}
    if len(sys.argv) != 2 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        measures[sys.argv[1]](Path(scratch))
