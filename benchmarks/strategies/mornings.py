"""Shots that `auto` needs each morning, with the earlier days' shots and without them.

    python mornings.py
    python mornings.py --families few knob --seeds 0 4
    python mornings.py --year 20

A problem is a well of families.py whose optimum and level change overnight. The first day is a full
tuning. A morning's figure is the shots after which best() has won back 80% of the start's loss for
good, or twice the run's length. The last night misleads: it realigns the apparatus, or gives
another shape. With an even seed a morning starts near yesterday's true optimum, as if set by hand;
with an odd one, at yesterday's best().
"""

import argparse
import itertools
import math
import time
from collections import defaultdict
from dataclasses import dataclass, replace

import families
import numpy as np
from problem import Problem, log_uniform

from shotloop.optimizer import Optimizer

DAYS, FROM_DAY = 7, 3
ENOUGH = 0.2  # of the start's regret


@dataclass(frozen=True)
class Apparatus:
    """A well, its optimum, and the axes that take a step to widths."""

    well: Problem
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def draw(cls, rng, dim, **options):
        axes = families.rotation(rng, dim) * log_uniform(rng, 1, rng.choice([2, 5, 10]), dim)
        offset = np.clip(log_uniform(rng, 0.05, 0.1) * rng.standard_normal(dim), -0.12, 0.12)
        depth = log_uniform(rng, 0.4, 1.5)
        axes *= math.sqrt(depth) / np.linalg.norm(offset @ axes)
        well = families.well(rng, dim, axes=axes, offset=offset, depth=depth, **options)
        return cls(well, well.start - offset, axes)

    def day(self, rng, start, centre, shots):
        """With its optimum at `centre`, and with the day's own level."""
        well, gain = self.well, math.exp(0.2 * rng.standard_normal())
        signal = well.lowest == -1
        lift = 0 if signal else 0.1 * rng.standard_normal() * (well.lowest != 0.05)
        return replace(
            well,
            start=np.clip(start, 0, 1),
            true=lambda x, shot: lift + gain * well.true(x - centre + self.centre, shot),
            lowest=lift + gain * well.lowest,
            noisy=lambda cost, rng: lift + gain * well.noisy((cost - lift) / gain, rng),
            shots=shots,
        )


def along_few(rng, dim):
    """Moves along one to three directions that stay the same, and a little along all."""
    directions = rng.standard_normal((rng.integers(1, 4), dim))
    moves = rng.standard_normal((DAYS, len(directions))) @ directions / math.sqrt(len(directions))
    return moves + rng.uniform(0.1, 0.3) * rng.standard_normal((DAYS, dim))


def along_knobs(rng, dim):
    return rng.standard_normal((DAYS, dim)) * (0.05 + (rng.permutation(dim) < 2))


def anywhere(rng, dim):
    return rng.standard_normal((DAYS, dim))


def creeping(rng, dim):
    return rng.standard_normal(dim) + 0.3 * rng.standard_normal((DAYS, dim))


# The moves, the range of the dimension, and what else is particular.
FAMILIES = {
    "few": (along_few, (4, 12), {}),
    "knob": (along_knobs, (4, 16), {}),
    "anywhere": (anywhere, (2, 10), {}),
    "creep": (creeping, (3, 14), {}),
    "many": (along_few, (16, 28), {}),
    "loud": (along_few, (3, 8), {"noise": 0.07}),
    "loose": (along_few, (3, 10), {"loose": True}),
    "same start": (along_few, (3, 10), {"same_start": True}),
}


def make(family, seed):
    """The days' problems, and two misleading days that may each follow them."""
    rng = np.random.default_rng([list(FAMILIES).index(family), seed, 7])
    moving, dims, extra = FAMILIES[family]
    dim = round(log_uniform(rng, *dims))
    apparatus = Apparatus.draw(rng, dim, noise=extra.get("noise", log_uniform(rng, 0.005, 0.03)))
    size = log_uniform(rng, 0.4, 0.75)

    def moved(centre, move, widths, axes=apparatus.axes):
        move = move * widths / np.linalg.norm(move @ axes)
        return np.clip(centre + move, 0.03, 0.97)

    def morning(of, start, centre):
        return of.day(rng, start, centre, round((20 + 2 * dim) * rng.uniform(0.7, 1.5)))

    centre = apparatus.centre
    days = [apparatus.day(rng, apparatus.well.start, centre, 50 + 5 * dim)]
    for move in moving(rng, dim)[1:-1]:
        # Yesterday's result is a little off yesterday's optimum.
        start = moved(centre, rng.standard_normal(dim), 0.08)
        start = apparatus.centre if extra.get("same_start") else start
        centre = moved(centre, move, size * rng.uniform(0.8, 1.25))
        days.append(morning(apparatus, start, centre))
    start = moved(centre, rng.standard_normal(dim), rng.choice([0.08, 3]))
    other = Apparatus.draw(rng, dim)
    days += [
        morning(of, start, moved(start, rng.standard_normal(dim), rng.uniform(0.5, 1), of.axes))
        for of in (apparatus, other)
    ]
    if extra.get("loose"):
        factors = log_uniform(rng, 3, 60) * log_uniform(rng, 0.5, 2, dim)
        days = [families.loosened(day, factors, np.random.default_rng(seed)) for day in days]
    return days[:-2], days[-2:]


def remembering(space, seed, earlier):
    optimizer = Optimizer(space, seed=seed)
    for shots in earlier:
        for values, cost in shots:
            optimizer.observe(values, cost)
        optimizer.new_run()
    return optimizer


class Morning:
    """One run: its shots, its result, the shots needed, and the regret when it first settled."""

    def __init__(self, day, seed, earlier=()):
        space, rng = day.space(), np.random.default_rng(seed)
        optimizer, regrets = remembering(space, seed, earlier), []
        self.shots, self.settled = [], (math.nan, math.nan)
        for shot in range(day.shots):
            proposal = optimizer.ask()
            cost = day.noisy(day.true(space.encode(proposal.values), shot), rng)
            optimizer.tell(proposal, cost)
            self.shots.append((proposal.values, cost))
            self.result = space.encode(optimizer.best().values)
            regrets.append(day.regret(self.result, shot))
            if math.isnan(self.settled[0]) and optimizer.settled:
                self.settled = (shot + 1, regrets[-1])
        short = np.flatnonzero(np.array(regrets) > ENOUGH)
        self.needed = 2 * day.shots if regrets[-1] > ENOUGH else 2 + max(short, default=-1)


def mornings(family, seed):
    """For each morning that counts: its kind, and its runs afresh and with the earlier days."""
    (days, misleading), earlier = make(family, seed), []
    for number, day in enumerate(days):
        if earlier and seed % 2 and family != "same start":
            day = replace(day, start=earlier[-1].result)
        earlier.append(Morning(day, seed + number, [each.shots for each in earlier]))
        if number >= FROM_DAY:
            yield family, Morning(day, seed + number), earlier[-1]
    for kind, day in zip(("realigned", "other shape"), misleading, strict=True):
        yield kind, Morning(day, seed), Morning(day, seed, [each.shots for each in earlier])


def report(found):
    for kind, pairs in found.items():
        logs = np.log([[run.needed for run in pair] for pair in pairs])
        afresh, recalled = np.exp(logs.mean(axis=0))
        error = recalled / afresh * np.diff(logs).std() / math.sqrt(len(pairs))
        print(
            f"{kind:12} {len(pairs):3} mornings: {afresh:5.1f} shots afresh, {recalled:5.1f} with"
            f" earlier days: {recalled / afresh:.2f} ± {error:.2f}"
        )
    pairs = [pair for each in found.values() for pair in each]
    for name, runs in zip(("afresh", "with earlier days"), zip(*pairs, strict=True), strict=True):
        shots, regrets = np.array([run.settled for run in runs]).T
        print(
            f"{name}: {np.isfinite(shots).sum()} of {len(runs)} settled, after a median of"
            f" {np.nanmedian(shots):.0f} shots with a regret of {np.nanmedian(regrets):.3f};"
            f" {np.sum(regrets > 0.1)} above 0.1, {np.sum(regrets > ENOUGH)} above {ENOUGH}",
            flush=True,
        )


def year(dim):
    """The CPU time to take in 365 runs, to propose the start, and to make the next proposals."""
    rng, earlier = np.random.default_rng(0), []
    apparatus = Apparatus.draw(rng, dim)
    space, widths = apparatus.well.space(), np.linalg.norm(apparatus.axes, axis=1) * math.sqrt(dim)
    for _ in range(365):
        centre = apparatus.centre + 0.3 * rng.standard_normal(dim) / widths
        day = apparatus.day(rng, centre, centre, rng.integers(40, 201))
        points = np.clip(centre + 0.6 * rng.standard_normal((day.shots, dim)) / widths, 0, 1)
        earlier.append([(space.decode(x), day.noisy(day.true(x, 0), rng)) for x in points])
    times = [time.process_time()]
    optimizer = remembering(space, 0, earlier)
    for _ in range(4):
        times.append(time.process_time())
        proposal = optimizer.ask()
        optimizer.tell(proposal, day.true(space.encode(proposal.values), 0))
    print("| Observing | The start | Second proposal | Third |\n" + "| --- " * 4 + "|")
    print("|", " | ".join(f"{seconds:.3f} s" for seconds in np.diff(times)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--seeds", type=int, nargs=2, default=[10, 12], metavar=("FROM", "TO"))
    parser.add_argument("--year", type=int, metavar="KNOBS", help="time a year of runs instead")
    args = parser.parse_args()
    if args.year:
        return year(args.year)
    found = defaultdict(list)
    for family, seed in itertools.product(args.families, range(*args.seeds)):
        for kind, *pair in mornings(family, seed):
            found[kind].append(pair)
    return report(found)


if __name__ == "__main__":
    main()
