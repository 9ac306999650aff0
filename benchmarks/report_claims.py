"""Checks the report's claims on seeded runs whose truth is known.

    python benchmarks/report_claims.py [--runs 300] [--first 0] [--keep FOLDER]

Each run tunes five knobs, two of which do nothing. `--keep` saves the logs, and uses them again.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from figures import print_table

from shotloop.daemon import open_log
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.optimizer import Optimizer, Parameter

NAMES = ("a", "b", "c", "idle1", "idle2")
FAMILIES = ("bowl", "peak", "pure noise", "starts at its best", "drifting")


class Truth:
    """A cost from -1 at its best to about 0, with noise, and perhaps drift."""

    def __init__(self, seed):
        random = np.random.default_rng([seed, 1])
        self.seed, self.family = seed, FAMILIES[seed % len(FAMILIES)]
        self.peaked = self.family == "peak" or (self.family != "bowl" and random.random() < 0.5)
        few = self.family in ("pure noise", "starts at its best")
        self.shots = int(random.choice([3, 8, 20, 60, 120] if few else [20, 60, 100, 150]))
        self.noise = float(random.choice([0.01, 0.03, 0.1]))
        self.noise_grows = random.random() < 0.5
        self.drift = random.choice([-0.3, 0.3]) if self.family == "drifting" else 0.0
        self.strategy = "auto" if random.random() < 0.8 else "de"
        self.ending = random.choice(["imported", "stopped", "repeated"])
        self.centre = random.uniform(0.35, 0.65, len(NAMES))
        away = random.choice([-1, 1], len(NAMES)) * random.uniform(0.15, 0.3, len(NAMES))
        self.start = self.centre + away * (self.family != "starts at its best")
        self.correlation = float(random.choice([-0.7, 0, 0, 0.7]))
        shape = np.diag([1.0, 1, 1, 0, 0])
        shape[0, 1] = shape[1, 0] = self.correlation
        steepness = np.sqrt(random.uniform(2, 8, len(NAMES))) * (self.family != "pure noise")
        self.curvature = shape * np.outer(steepness, steepness)

    def cost(self, x):
        """Without noise or drift."""
        offset = np.asarray(x) - self.centre
        square = ((offset @ self.curvature) * offset).sum(axis=-1)
        return -np.exp(-square) if self.peaked else square - 1

    def deviation(self, x):
        return self.noise * (0.2 + 0.8 * abs(self.cost(x)) if self.noise_grows else 1)

    def along(self, x, column, positions):
        """The change in cost as one knob moves from x to these positions."""
        moved = np.tile(x, (len(positions), 1))
        moved[:, column] = positions
        return self.cost(moved) - self.cost(x)

    def write(self, path):
        random, records = np.random.default_rng([self.seed, 2]), []
        starts = dict(zip(NAMES, self.start.tolist(), strict=True))
        knobs = [Parameter(name, 0, 1, start) for name, start in starts.items()]
        optimizer = Optimizer(knobs, self.strategy, self.seed)

        def shoot(values, source):
            x, drift = vector(values), self.drift * (len(records) / self.shots - 1)
            cost = float(self.cost(x) + drift + self.deviation(x) * random.standard_normal())
            records.append(Shot(len(records), values, cost, source=source))
            return cost

        for _ in range(self.shots):
            proposal = optimizer.ask()
            optimizer.tell(proposal, shoot(proposal.values, proposal.source))
        best = optimizer.best()
        if self.ending == "repeated" and self.shots >= 20:
            for _ in range(4):
                shoot(best.values, "repeat"), shoot(starts, "repeat")
        if self.ending != "imported":
            known = best.uncertainty if np.isfinite(best.uncertainty) else None
            found = {"values": best.values, "cost": best.cost, "uncertainty": known}
            result = {"cause": "stopped", "reason": "", "best": found | {"basis": "model"}}
            result |= {"shots": len(records), "start": starts, "confirmation": None, "parked": None}
            records.append(Event(0.0, "ended", "", result))
        parameters = {name: {"min": 0, "max": 1, "start": x} for name, x in starts.items()}
        write_log(path, Header("claims", parameters, 0.0), records)


def vector(values):
    return np.array([values[name] for name in NAMES])


def judge(truth, run):
    """Yields (kind, whether it is claimed, whether that is false, whether it is there to find)."""
    best = vector(run.best.values)
    gain = truth.cost(truth.start) - truth.cost(best)
    claimed = run.has_gained
    wrong = claimed and (gain <= 0 or abs(run.gain.size - gain) > 3 * run.gain.error)
    yield "gain", claimed, wrong, gain > 0.1

    noise = run.noise
    wrong = noise and not noise.low <= truth.deviation(best) <= noise.high
    yield "noise", bool(noise), bool(wrong), True

    seen = bool(run.drift and run.drift.size)
    wrong = seen and not abs(truth.drift) / 2 < run.drift.size < 2 * abs(truth.drift)
    yield "drift", seen, wrong, bool(truth.drift)

    pairs = {pair.columns: pair.together for pair in run.couplings}
    coupled = bool(truth.correlation and truth.curvature.any())
    right = {(0, 1): truth.correlation < 0} if coupled else {}
    yield "coupling", bool(pairs), not pairs.items() <= right.items(), coupled

    slices = run.landscape.slices if run.landscape else {}
    effects = {
        name: np.abs(truth.along(best, cut.column, np.linspace(*cut.positions[[0, -1]]))).mean()
        for name, cut in slices.items()
    }
    for column, name in enumerate(NAMES):
        cut, acts = slices.get(name), bool(truth.curvature[column, column])
        seen = bool(cut and cut.seen)
        share = effects.get(name, 0) / (sum(effects.values()) or 1)
        yield "importance", seen, seen and (not acts or abs(cut.importance - share) > 0.2), acts
        for level in (0.01, 0.05, 0.2):
            reaches = cut.reaches.get(level, (None, None)) if cut else (None, None)
            for sign, reach in zip((-1, 1), reaches, strict=True):
                wrong = reach and not holds(truth, best, column, sign, reach, level * run.scale)
                yield f"tolerance at {level:.0%}", bool(reach), bool(wrong), acts


def holds(truth, best, column, sign, reach, limit):
    """Whether a tolerance is right within a factor of two. "Past" need only be no overstatement."""
    distances = np.linspace(0, 2 * reach.distance, 201)
    over = truth.along(best, column, best[column] + sign * distances) > limit
    return not over[:50].any() and (reach.at_least or over.any())


def tally(seeds, folder, show=False):
    """Counts of runs, claims and findings, by kind."""
    counts = {}
    for seed in seeds:
        truth, path = Truth(seed), folder / f"{seed}.h5"
        if not path.exists():
            truth.write(path)
        with open_log(path) as log:
            run = Analysis(log)
        false_kinds = set()
        for kind, claimed, wrong, there in judge(truth, run):
            count = counts.setdefault(kind, Counter())
            count.update(claims=int(claimed), false=int(wrong))
            if there and truth.shots >= 60:
                count.update(there=1, found=int(claimed and not wrong))
            if wrong:
                false_kinds.add(kind)
        for kind in false_kinds:
            counts[kind]["false runs"] += 1
        if show and false_kinds:
            print(seed, truth.family, truth.shots, truth.noise, truth.ending, sorted(false_kinds))
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--show", action="store_true", help="list the runs with a false claim")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        counts = tally(range(given.first, given.first + given.runs), folder, given.show)
    print_table(
        ["Claim", "False, of those made", "Runs with a false one", "Found, with 60 shots or more"],
        (
            [
                kind.capitalize(),
                f"{n['false']} of {n['claims']}",
                f"{n['false runs']} of {given.runs}",
                f"{n['found'] / max(n['there'], 1):.0%} of {n['there']}",
            ]
            for kind, n in counts.items()
        ),
    )
