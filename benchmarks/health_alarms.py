"""False alarms, reference shots and detection delays of the health watch, on made-up runs.

python benchmarks/health_alarms.py [--seeds 3] [--shots 600] [--strategies auto de] [--every 3]

Every landscape is crossed with every kind of reading and every searcher. `--strategies` searches
with shotloop's own optimiser instead, which takes far longer; `--every` thins the cases.
"""

import argparse
import itertools
import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from shotloop.daemon.run.health import HealthMonitor, review

DIMENSIONS = (2, 6, 21, 63)

# Each gives a signal between 0 and about 1, from a setting's offset from the optimum.
LANDSCAPES = {
    "broad": lambda d: np.exp(-np.mean(d**2) / 0.1),
    "narrow": lambda d: np.exp(-np.mean(d**2) / 0.01),
    "one knob": lambda d: np.exp(-(d[0] ** 2) / 0.02),
    "rugged": lambda d: np.exp(-np.mean(d**2) / 0.1) * (0.7 + 0.3 * np.mean(np.cos(25 * d))),
    "cliff": lambda d: np.exp(-np.mean(d**2) / 0.1) * (d[0] < 0.01),
    "flat": lambda d: 0.5,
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
}


def random_search(start, rng):
    yield start
    while True:
        yield rng.random(len(start))


def climb(start, rng, *, explore=0.0, repeats=1, restart=None):
    """A (1+1) evolution strategy, which converges as tightly as the noise allows."""
    best, lowest, step = start, (yield start), 0.1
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
}


@dataclass
class Run:
    """A watched run. `illness(number, signal)` changes the signal; `stuck_at` freezes the cost."""

    landscape: str = "broad"
    reading: str = "3% noise"
    searcher: str = "climb"
    seed: int = 0
    illness: object = None
    stuck_at: int | None = None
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
        signal = LANDSCAPES[self.landscape](point - self.optimum)
        if self.illness is not None:
            signal = self.illness(number, signal)
        return READINGS[self.reading](signal, self.rng)

    def review(self):
        return review(range(len(self.costs)), self.points, self.costs)


def healthy(searchers, seeds, every, shots):
    cases = list(itertools.product(LANDSCAPES, READINGS, searchers, range(seeds)))[::every]
    live, reviewed, references, taken = Counter(), Counter(), 0, 0
    for seed, (*case, _) in enumerate(cases):
        run = Run(*case, seed=seed + seed // 24).take(shots)
        references, taken = references + run.references, taken + len(run.costs)
        found = {finding.kind for _, finding in run.findings}
        in_review = {finding.kind for finding in run.review()} - {"recovered"}
        live.update(found)
        reviewed.update(in_review)
        if found or in_review:
            print(f"  {case}, seed {run.seed}: live {sorted(found)}, review {sorted(in_review)}")
    print(f"{len(cases)} healthy runs of {shots} shots; {references / taken:.2%} were references")
    print(f"  runs with a false alarm: live {dict(live)}, in review {dict(reviewed)}")


def sick(searchers, seeds, every, onset=200):
    illnesses = {
        "stuck": ("stuck", {"stuck_at": onset}),
        "sudden loss": ("collapse", {"illness": lambda n, s: s * (n < onset)}),
        "fade over 120 shots": (
            "collapse",
            {"illness": lambda n, s: s * np.clip(1 - (n - onset) / 120, 0, 1)},
        ),
        "40% lost": ("drift", {"illness": lambda n, s: s * (1 if n < onset else 0.6)}),
    }
    readings = ("noiseless", "3% noise", "20% noise", "outliers", "background")
    cases = list(itertools.product(("broad", "rugged"), readings, searchers, range(seeds)))[::every]
    for name, (kind, fault) in illnesses.items():
        delays, pauses = [], 0
        for seed, (*case, _) in enumerate(cases):
            run = Run(*case, seed=seed + seed // 24, **fault).take(onset + 250)
            delays += [n - onset for n, finding in run.findings if finding.kind == kind][:1]
            pauses += any(finding.kind != "drift" for _, finding in run.findings)
        print(
            f"{name}: {kind} found in {len(delays)} of {len(cases)} runs, after a median of "
            f"{np.median(delays):.0f} shots (90th percentile {np.percentile(delays, 90):.0f}); "
            f"{pauses} paused"
        )


def speed(shots=100_000):
    rng = np.random.default_rng(0)
    points, costs = rng.random((shots, 63)), rng.normal(size=shots)
    watch, seconds = HealthMonitor(), []
    for number in range(5000):
        began = time.perf_counter()
        watch.update(number, points[number], None, costs[number])
        seconds.append(time.perf_counter() - began)
    began = time.process_time()
    review(range(shots), points, costs)
    print(
        f"63 parameters: {1e6 * np.mean(seconds):.0f} us a shot (99th percentile "
        f"{1e6 * np.percentile(seconds, 99):.0f} us); review of {shots} shots "
        f"{time.process_time() - began:.1f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--shots", type=int, default=600)
    parser.add_argument("--strategies", nargs="+", default=list(SEARCHERS))
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    speed()
    healthy(arguments.strategies, arguments.seeds, arguments.every, arguments.shots)
    sick(arguments.strategies, arguments.seeds, arguments.every)


if __name__ == "__main__":
    main()
