"""False alarms, reference shots and detection delays of the health watch, on made-up runs.

python benchmarks/health_alarms.py [--first-seed 0] [--runs 1000] [--strategies auto de]

Each run draws a landscape, a kind of reading, a searcher and a number of knobs. `--strategies`
searches with shotloop's own optimiser instead, which takes far longer.
"""

import argparse
import itertools
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from figures import print_table

from shotloop.daemon.run.health import HealthMonitor, review

DIMENSIONS = (2, 6, 21, 63)
PEAKS = ((1, 0), (0.6, -0.25))
PAUSING = {"stuck", "collapse"}

# Each gives a signal between 0 and about 1, from a setting's offset from the optimum.
LANDSCAPES = {
    "broad": lambda d: np.exp(-np.mean(d**2) / 0.1),
    "narrow": lambda d: np.exp(-np.mean(d**2) / 0.01),
    "one knob": lambda d: np.exp(-(d[0] ** 2) / 0.02),
    "rugged": lambda d: np.exp(-np.mean(d**2) / 0.1) * (0.7 + 0.3 * np.mean(np.cos(25 * d))),
    "cliff": lambda d: np.exp(-np.mean(d**2) / 0.1) * (d[0] < 0.01),
    "flat": lambda d: 0.5,
    "terraces": lambda d: np.floor(5 * np.exp(-np.mean(d**2) / 0.05)) / 4,
    "two peaks": lambda d: sum(h / (1 + np.mean((d - c) ** 2) / 0.02) for h, c in PEAKS) / 1.1,
    "no signal yet": lambda d: max(1 - np.abs(d).max() / 0.08, 0),
}

# Each turns a signal into a cost.
READINGS = {
    "noiseless": lambda s, rng: -s,
    "3% noise": lambda s, rng: -s + 0.03 * rng.normal(),
    "20% noise": lambda s, rng: -s * (1 + 0.2 * rng.normal()) + 0.01 * rng.normal(),
    "outliers": lambda s, rng: -s + 0.03 * rng.standard_t(2),
    "background": lambda s, rng: -2.3 - s + 0.05 * rng.normal(),
    "coarse": lambda s, rng: -round(8 * s),
    "counts": lambda s, rng: -rng.poisson(20 * s),
    "saturated": lambda s, rng: -np.clip(s + 0.02 * rng.normal(), 0, 0.7),
    "dropouts": lambda s, rng: -s * (rng.random() > 0.15) + 0.02 * rng.normal(),
    "bad shots": lambda s, rng: None if s < 0.1 or rng.random() < 0.1 else -s + 0.03 * rng.normal(),
    "heavy noise": lambda s, rng: -s + 0.3 * rng.normal(),
    "dark counts": lambda s, rng: -rng.poisson(0.3 + 30 * s),
    "loss": lambda s, rng: 2 - s + 0.02 * rng.normal(),
    "target": lambda s, rng: 1 - s + 0.01 * rng.normal(),
    "errors": lambda s, rng: rng.poisson(30 * max(0.9 - s, 0)),
    "skewed": lambda s, rng: -(0.02 + s) * rng.lognormal(0, 0.3),
    "spikes": lambda s, rng: -s + 0.02 * rng.normal() - 2 * (rng.random() < 0.03),
    "survival": lambda s, rng: 1 - rng.binomial(50, np.clip(0.95 * s, 0, 1)) / 50,
    "logarithm": lambda s, rng: -np.log(max(s + 0.02 * rng.normal(), 0.01)),
}

# Each gives a healthy run's gain and offset at a shot: changes that must not pause it.
CHANGES = {
    "steady": lambda n, at: (1, 0),
    "slow drift": lambda n, at: (1 + 0.2 * np.sin((n + at) / 60), 0),
    "offset drift": lambda n, at: (1, n / 1000),
    "warm-up": lambda n, at: (1 - 0.5 * np.exp(-n / 6), 0),
    "step up": lambda n, at: (1 if n < at else 1.5, 0),
    "step down": lambda n, at: (1 if n < at else 0.7, 0),
}


def random_search(start, rng):
    yield start
    while True:
        yield rng.random(len(start))


def climb(start, rng, *, explore=0.0, repeats=1, restart=None, step=0.1):
    """A (1+1) evolution strategy, which converges as tightly as the noise allows."""
    best, lowest = start, (yield start)
    for turn in itertools.count(1):
        if restart and turn % restart == 0:
            best, lowest, step = rng.random(len(start)), np.inf, 0.1
        wide = rng.random() < explore
        point = rng.random(len(start)) if wide else np.clip(rng.normal(best, step), 0, 1)
        total = 0.0
        for _ in range(repeats):
            total += yield point
        if total / repeats < lowest:
            best, lowest, step = point, total / repeats, min(1.4 * step, 0.3)
        elif not wide:
            step *= 0.95


def widen(start, rng):
    """Steps that grow from a thousandth of the range to a third, and then a climb."""
    best, lowest = start, (yield start)
    for step in np.geomspace(0.001, 0.3, 30):
        point = np.clip(rng.normal(best, step), 0, 1)
        if (cost := (yield point)) < lowest:
            best, lowest = point, cost
    yield from climb(best, rng, explore=0.1)


def scan(start, rng):
    """One knob at a time across its whole range, as a person would."""
    best, lowest = start, (yield start)
    for knob in itertools.cycle(range(len(start))):
        centre = best
        for value in np.linspace(0, 1, 30):
            point = centre.copy()
            point[knob] = value
            if (cost := (yield point)) < lowest:
                best, lowest = point, cost


def optimise(start, rng, strategy):
    from shotloop.optimizer import Optimizer, Parameter

    space = [Parameter(f"x{i}", 0, 1, start=float(x)) for i, x in enumerate(start)]
    optimizer = Optimizer(space, strategy=strategy, seed=int(rng.integers(2**31)))
    while True:
        proposal = optimizer.ask()
        cost = yield np.array([proposal.values[parameter.name] for parameter in space])
        optimizer.tell(proposal, cost if cost < np.inf else None)


SEARCHERS = {
    "random": random_search,
    "climb": climb,
    "half wide": lambda start, rng: climb(start, rng, explore=0.5),
    "repeats": lambda start, rng: climb(start, rng, explore=0.2, repeats=6),
    "restarts": lambda start, rng: climb(start, rng, restart=150),
    "scan": scan,
    "tiny steps": lambda start, rng: climb(start, rng, step=0.001),
    "widening": widen,
}


@dataclass
class Run:
    """A watched run. `illness(number, signal)` changes the signal, and `stuck_at` freezes the cost.

    From shot `dead_at` on, the cost is `dead(rng)` whatever the setting.
    """

    landscape: str = "broad"
    reading: str = "3% noise"
    searcher: str = "climb"
    seed: int = 0
    illness: object = None
    stuck_at: int | None = None
    dead_at: int | None = None
    dead: object = lambda rng: 0.02 * rng.normal()
    change: str = "steady"
    watch: HealthMonitor = field(default_factory=HealthMonitor)

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        size = DIMENSIONS[self.seed % len(DIMENSIONS)]
        self.optimum = self.rng.uniform(0.3, 0.7, size)
        start = self.optimum - np.abs(self.rng.normal(0, 0.1, size)).clip(0, 0.3)
        if self.searcher in SEARCHERS:
            self.search = SEARCHERS[self.searcher](start, self.rng)
        else:
            self.search = optimise(start, self.rng, self.searcher)
        self.next_point = next(self.search)
        self.points, self.costs, self.findings, self.references = [], [], [], 0

    def take(self, shots, *, references=True):
        """Fire this many shots, or fewer if the watch finds something that pauses or resumes."""
        for _ in range(shots):
            wanted = self.watch.wanted if references else None
            number, point = len(self.costs), self.next_point if wanted is None else wanted
            cost = self.measure(number, point)
            self.points.append(point)
            self.costs.append(cost)
            if wanted is None:
                self.next_point = self.search.send(np.inf if cost is None else cost)
            else:
                self.references += 1
            if finding := self.watch.update(
                number, point, point, cost, reference=wanted is not None
            ):
                self.findings.append((number, finding))
                if finding.kind != "drift":
                    break
        return self

    def measure(self, number, point):
        if self.stuck_at is not None and number > self.stuck_at:
            return self.costs[-1]
        if self.dead_at is not None and number >= self.dead_at:
            return self.dead(self.rng)
        gain, offset = CHANGES[self.change](number, 5 + self.seed % 197)
        signal = gain * LANDSCAPES[self.landscape](point - self.optimum) + offset
        if self.illness is not None:
            signal = self.illness(number, signal)
        return READINGS[self.reading](signal, self.rng)

    def review(self):
        return review(range(len(self.costs)), self.points, self.costs)


def draw(seed, *choices):
    rng = np.random.default_rng([seed, 1])
    return [list(options)[rng.integers(len(options))] for options in choices]


def healthy(searchers, seeds, shots):
    counts, shares = defaultdict(Counter), []
    for seed in seeds:
        *case, change = draw(seed, LANDSCAPES, READINGS, searchers, ["steady"] * 4 + [*CHANGES])
        run = Run(*case, seed=seed, change=change).take(shots)
        shares.append(run.references / len(run.costs))
        live = {finding.kind for _, finding in run.findings}
        counts[change == "steady"].update(
            runs=1,
            paused=int(bool(live & PAUSING)),
            drift=int("drift" in live),
            review=int(any(finding.kind in PAUSING for finding in run.review())),
        )
        if live & PAUSING:
            print(f"{case}, {change}, seed {seed}: {run.findings[-1]}", file=sys.stderr)
    names = {True: "A steady apparatus", False: "One that drifts, warms up or steps"}
    header = ["Runs", "Falsely paused", "Reported a drift", "Found sick in a review of the log"]
    print_table(
        [f"Healthy runs of {shots} shots", *header],
        ([name, *counts[steady].values()] for steady, name in names.items()),
    )
    print(
        f"References were {np.mean(shares):.1%} of the shots, and over "
        f"{np.percentile(shares, 99):.0%} in one run in a hundred."
    )


def lost(onset, *, share=1.0, over=1):
    return {"illness": lambda n, s: s * (1 - share * np.clip((n - onset + 1) / over, 0, 1))}


def dead(onset, level):
    return {"dead_at": onset, "dead": lambda rng: level + 0.02 * rng.normal()}


PEAKED = ("broad", "rugged", "two peaks")
MAXIMISED = ("noiseless", "3% noise", "20% noise", "outliers", "background", "skewed")
MINIMISED = ("loss", "target", "errors", "survival")
EARLY, LATE = range(2, 11), range(20, 250)
# The readings and onsets to draw from, and the fault at an onset.
ILLNESSES = {
    "A stuck reading": (MAXIMISED, LATE, lambda n: {"stuck_at": n}),
    "A stuck reading, from shot 2 to 10": (MAXIMISED, EARLY, lambda n: {"stuck_at": n}),
    "A lost signal": (MAXIMISED, LATE, lost),
    "A lost signal, from shot 2 to 10": (MAXIMISED, EARLY, lost),
    "A dead detector, while minimising": (MINIMISED, LATE, lambda n: dead(n, 0)),
    "A dead detector, from shot 2 to 10": (MINIMISED, EARLY, lambda n: dead(n, 0)),
    "A dead detector with an offset": (("loss",), range(2, 250), lambda n: dead(n, 0.5)),
    "A fade over 120 shots": (MAXIMISED, [200], lambda n: lost(n, over=120)),
    "A loss of 40%": (MAXIMISED, [200], lambda n: lost(n, share=0.4)),
}


def sick(searchers, seeds):
    for name, (readings, onsets, fault) in ILLNESSES.items():
        delays, drifts = [], 0
        for seed in seeds:
            *case, onset = draw(seed, PEAKED, readings, searchers, onsets)
            run = Run(*case, seed=seed, **fault(onset)).take(onset + 250)
            drifts += any(finding.kind == "drift" for _, finding in run.findings)
            delays += [number - onset for number, found in run.findings if found.kind != "drift"]
        median, late = np.percentile(delays or [np.nan], [50, 90])
        yield name, f"{len(delays)} of {len(seeds)}", f"{median:.0f}", f"{late:.0f}", drifts


def speed(shots=5000):
    rng, watch, seconds = np.random.default_rng(0), HealthMonitor(), []
    for number, point in enumerate(rng.random((shots, 63))):
        cost, began = rng.normal(), time.thread_time()
        watch.update(number, point, None, cost)
        seconds.append(time.thread_time() - began)
    print(
        f"With 63 parameters the watch takes {1e6 * np.mean(seconds):.0f} µs of CPU a shot, and "
        f"{1e6 * np.percentile(seconds, 99):.0f} µs at the 99th percentile.\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1000, help="healthy; a fifth for each illness")
    parser.add_argument("--shots", type=int, default=600)
    parser.add_argument("--strategies", nargs="+", default=list(SEARCHERS))
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    healthy(arguments.strategies, seeds, arguments.shots)
    speed()
    delays = ["Median delay (shots)", "90th percentile"]
    print_table(
        ["Illness", "Paused within 250 shots", *delays, "Reported a drift"],
        sick(arguments.strategies, seeds[: len(seeds) // 5]),
    )


if __name__ == "__main__":
    main()
