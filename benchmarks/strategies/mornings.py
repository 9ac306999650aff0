"""Shots that `auto` needs each morning, with the earlier days' shots and without them.

    python mornings.py
    python mornings.py --families few knob --seeds 0 4

A problem is a well of families.py whose optimum and level change overnight. The first day is a full
tuning. A morning's figure is the shots after which best() has won back 80% of the start's loss for
good, or twice the run's length. The last night misleads: it realigns the apparatus, or gives
another shape.
"""

import argparse
import math
from dataclasses import dataclass, replace

import families
import numpy as np
from families import log_uniform

from shotloop.optimizer import Optimizer

DAYS, FROM_DAY = 7, 3


@dataclass(frozen=True)
class Apparatus:
    """A well, its optimum, and the axes that take a step to widths."""

    well: families.Problem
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


def run(day, seed, earlier=()):
    """The shots, the regret of best() after each, and whether the optimiser was settled then."""
    space, rng = day.space(), np.random.default_rng(seed)
    optimizer = Optimizer(space, seed=seed)
    for shots in earlier:
        for values, cost in shots:
            optimizer.observe(values, cost)
        optimizer.new_run()
    for shot in range(day.shots):
        proposal = optimizer.ask()
        cost = day.noisy(day.true(space.encode(proposal.values), shot), rng)
        optimizer.tell(proposal, cost)
        regret = day.regret(space.encode(optimizer.best().values), shot)
        yield (proposal.values, cost), regret, optimizer


def needed(regrets):
    short = np.flatnonzero(np.array(regrets) > 0.2)
    return 2 * len(regrets) if regrets[-1] > 0.2 else 2 + max(short, default=-1)


def figures(family, seed):
    """For each morning that counts: the shots needed afresh, and with the earlier days."""
    (days, misleading), earlier, found = make(family, seed), [], []
    for number, day in enumerate([*days, *misleading]):
        shots, regrets, _ = zip(*run(day, seed + number, earlier), strict=True)
        if number >= FROM_DAY:
            afresh = [regret for _, regret, _ in run(day, seed + number)]
            found.append((needed(afresh), needed(regrets)))
        earlier += [shots] * (number < len(days))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 4], metavar=("FROM", "TO"))
    args = parser.parse_args()
    print(figures(args.families[0], args.seeds[0]))


if __name__ == "__main__":
    main()
