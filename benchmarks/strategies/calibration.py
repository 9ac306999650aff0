"""How often 95% intervals hold the truth, for `best()` and for a `Surrogate` of the same shots.

The problems are those of families.py that start with a signal. A surrogate is asked halfway between
pairs of shots.
"""

import argparse
import dataclasses
import itertools
import math
from collections import defaultdict

import families
import numpy as np
import scoring
from plotting import print_table

from shotloop.optimizer import Surrogate


def surrogate_covers(problem, shots, rng):
    """At each of twenty points, whether the interval holds the truth."""
    space, (values, costs) = problem.space(), zip(*shots, strict=True)
    costs = np.array(costs, dtype=float)
    x = np.array([space.encode(setting) for setting in values])[np.isfinite(costs)]
    if len(x) < 5:
        return []
    points = x[rng.integers(len(x), size=(2, 20))].mean(axis=0)
    mean, deviation = Surrogate(space, values, costs).predict(points)
    truth = np.array([problem.true(point, len(shots)) for point in points], dtype=float)
    return (np.abs(mean - truth) <= 1.96 * deviation)[np.isfinite(truth)].tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[5, 20, 200])
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 3], metavar=("FROM", "TO"))
    args = parser.parse_args()
    names = [name for name in families.FAMILIES if name != "floor"]
    best_held, surrogate_held, unknown = defaultdict(list), defaultdict(list), defaultdict(int)
    for seed, name in itertools.product(range(*args.seeds), names):
        problem, shots = dataclasses.replace(families.make(name, seed), shots=max(args.shots)), []
        for count, (best, x) in enumerate(scoring.run(problem, seed, shots), 1):
            if count not in args.shots:
                continue
            if best is None or best.uncertainty == math.inf:
                unknown[count] += 1
            else:
                truth = problem.true(x, count)
                held = truth is not None and abs(best.cost - truth) <= 1.96 * best.uncertainty
                best_held[count].append(held)
            surrogate_held[count] += surrogate_covers(problem, shots, np.random.default_rng(seed))
    print_table(
        ["Shots", "`best()` holds", "Says that it is unknown", "A `Surrogate` holds"],
        [
            [
                count,
                f"{sum(best_held[count])} of {len(best_held[count])} runs",
                f"{unknown[count]} runs",
                f"{np.mean(surrogate_held[count]):.0%} of points",
            ]
            for count in args.shots
        ],
    )


if __name__ == "__main__":
    main()
