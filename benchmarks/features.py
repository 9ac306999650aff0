"""Times each kind of goal through the library, the bus, the command line and the report's page.

    python benchmarks/features.py [formula readings limits trade_off context hold images]

Each has a small case, and one ten times the usual size or at the product's limit. Needs Chromium
and playwright.
"""

import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from figures import print_table
from measuring import chromium, duration, seconds, seconds_to_draw, shotloop
from served_daemon import ServedDaemon, knobs
from threadpoolctl import threadpool_limits

from shotloop.optimizer import Limit, Optimizer, Parameter

RANDOM = np.random.default_rng(7)
SMALL, LARGE = {"knobs": 4, "shots": 100}, {"knobs": 60, "shots": 3000}


@dataclass
class Case:
    title: str
    lines: str
    """Of the experiment file."""
    arguments: dict | None
    """The same for `Optimizer`; None if the feature is the daemon's alone."""
    readings: Callable
    """From the knobs' values, beside the reading `loss`."""
    knobs: int
    shots: int
    context: list = field(default_factory=list)

    def fire(self, values):
        x = np.array(list(values.values()))
        return {"loss": bowl(x, 0.4)} | self.readings(x)

    def read_context(self):
        return {name: RANDOM.normal() for name in self.context} or None


LOSS, BY_LOSS = 'objective.minimize = "loss"\n', {"objective": {"loss": "minimize"}}


def bowl(x, centre):
    return float(np.mean((x - centre) ** 2) + 1e-4 * RANDOM.normal())


def formula(length, **size):
    response = RANDOM.normal(size=(length, size["knobs"]))
    return Case(
        f"A formula of a row of {length}",
        'objective.minimize = "rms(orbit)"\n',
        {"objective": lambda read: np.sqrt(np.mean(read["orbit"] ** 2))},
        lambda x: {"orbit": response @ (x - 0.4) + 0.01 * RANDOM.normal(size=length)},
        **size,
    )


def readings(count, **size):
    def read(x):
        return {f"r{i}": value for i, value in enumerate(RANDOM.normal(x[0], 1, count).tolist())}

    return Case(f"{count} readings", LOSS, None, read, **size)


def limits(count, **size):
    names = [f"heat{i}" for i in range(count)]
    return Case(
        f"Limits: {count}",
        LOSS + "".join(f'limits."2 * {name}".max = 0.2\n' for name in names),
        BY_LOSS | {"limits": [Limit(name, max=0.1) for name in names]},
        lambda x: {name: bowl(x[i::2], 0.6) for i, name in enumerate(names)},
        **size,
    )


def trade_off(count, **size):
    names = ["loss", *(f"heat{i}" for i in range(1, count))]
    return Case(
        f"A trade-off of {count}",
        f"objective.minimize = {names}\n",
        {"objective": dict.fromkeys(names, "minimize")},
        lambda x: {name: bowl(x[i::2], 0.6 + 0.1 * i) for i, name in enumerate(names[1:])},
        **size,
    )


def context(count, **size):
    names = [f"room{i}" for i in range(count)]
    lines = LOSS + "".join(f"context.{name} = {{}}\n" for name in names)
    arguments = BY_LOSS | {"context": names}
    return Case(f"Context: {count}", lines, arguments, lambda x: {}, context=names, **size)


def hold(**size):
    lines, arguments = LOSS + 'optimizer.strategy = "hold"\n', BY_LOSS | {"strategy": "hold"}
    return Case("A hold", lines, arguments, lambda x: {}, **size)


def images(count, side):
    frames = RANDOM.poisson(400, (count, side, side)).astype(np.uint16)
    named = {f"frame{i}": frame for i, frame in enumerate(frames)}
    return Case(f"Images: {count} of {side}²", LOSS, None, lambda x: named, 4, 50)


CASES = {
    "formula": [formula(4, **SMALL), formula(250, **LARGE)],
    "readings": [readings(5, **SMALL), readings(900, **LARGE)],
    "limits": [limits(1, **SMALL), limits(12, **LARGE)],
    "trade_off": [trade_off(2, **SMALL), trade_off(4, **LARGE)],
    "context": [context(1, **SMALL), context(16, **LARGE)],
    "hold": [hold(**SMALL), hold(**LARGE)],
    "images": [images(1, 128), images(3, 1024)],
}


def through_the_library(case):
    """CPU time for the first proposal after all the shots are observed, and for a later one."""
    if case.arguments is None:
        return ""
    space = [Parameter(f"p{i}", 0, 1, start=0.5) for i in range(case.knobs)]
    optimizer = Optimizer(space, **case.arguments)
    for point in RANDOM.normal(0.5, 0.08, (case.shots, case.knobs)).clip(0, 1).tolist():
        values = {f"p{i}": value for i, value in enumerate(point)}
        optimizer.observe(values, readings=case.fire(values), context=case.read_context())

    def shot():
        proposal = optimizer.ask(context=case.read_context())
        optimizer.tell(proposal, readings=case.fire(proposal.values))
        optimizer.best()

    with threadpool_limits(1):
        return "; ".join(duration(seconds(shot, times, time.process_time)) for times in (1, 5))


def through_the_bus(case, lab):
    """An `ask` with its `tell`: the median and the 99th percentile. Returns the log too."""
    lab.client.start(shots=case.shots)
    taken, began = [], time.perf_counter()
    for number, values in lab.client.settings(context=case.read_context):
        asking, read = time.perf_counter() - began, case.fire(values)
        began = time.perf_counter()
        lab.client.tell(number, readings=read)
        taken.append(asking + time.perf_counter() - began)
        began = time.perf_counter()
    return "; ".join(map(duration, np.percentile(taken, [50, 99]))), lab.client.status()["log"]


def row(case, browser):
    text = "shot.external = true\nstop.confirm = 0\nhealth.watch = false\n"
    with ServedDaemon(text + case.lines + knobs(case.knobs)) as lab:
        bus, log = through_the_bus(case, lab)
    commands = (
        ["export", log, "--out", lab.folder / "table.csv"],
        ["recompute", log, "--minimize", "2 * loss", "--out", lab.folder / "new.h5"],
        ["report", log, "--out", page := lab.folder / "report.html"],
    )
    used = [duration(shotloop(*command).cpu) for command in commands]
    drawn = duration(seconds_to_draw(browser, page.as_uri()))
    return (
        case.title,
        f"{case.shots:,} × {case.knobs}",
        through_the_library(case),
        bus,
        *used,
        drawn,
    )


if __name__ == "__main__":
    chosen = itertools.chain.from_iterable(CASES[name] for name in sys.argv[1:] or CASES)
    through_the_library(CASES["context"][0])  # so that no case pays for loading libraries
    header = ["A run with", "Shots × knobs", "Library: first proposal; later"]
    header += ["Bus: median; 99th percentile", "`export`", "`recompute`", "`report`", "Its page"]
    with chromium() as browser:
        print_table(header, (row(case, browser) for case in chosen))
