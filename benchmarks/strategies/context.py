"""What `auto` gains by being told the context, and what an irrelevant one costs.

    python context.py

A problem is a well of families.py whose optimum, level or both follow some readings. The figure is
the regret of best() at each shot's own context, as a mean over the second half of a run, and then a
geometric mean over the runs. Proposals are made for the context that their shot will have.
"""

import argparse
import math

import numpy as np
from mornings import Apparatus
from problem import log_uniform

from shotloop.optimizer import Optimizer

# The optimum's move in widths and the level's change, per deviation; readings that matter; idle.
FAMILIES = {
    "optimum": (0.35, 0, 1, 0),
    "level": (0, 0.15, 1, 0),
    "both": (0.3, 0.1, 2, 1),
    "gaps": (0.35, 0.1, 1, 0),  # a fifth of the readings are missing, and a few are wild
    "idle": (0, 0, 0, 1),
    "five idle": (0, 0, 0, 5),
}


def swings(rng, count):
    """A reading that is new at each shot, swings quickly or slowly, or takes two values."""
    phase = np.cumsum(rng.uniform(0, rng.choice([0.15, 0.8]), count)) + rng.uniform(0, 7)
    kinds = (rng.standard_normal(count), math.sqrt(2) * np.sin(phase), np.sign(np.sin(phase)))
    return kinds[rng.choice([0, 1, 1, 2])]


def regret(family, seed, told):
    rng = np.random.default_rng([seed, 11])
    move, change, active, idle = FAMILIES[family]
    dim = round(log_uniform(rng, 2, 10))
    apparatus, count = Apparatus.draw(rng, dim), 40 + 6 * dim
    well, names = apparatus.well, [f"c{i}" for i in range(active + idle)]
    values = np.column_stack([swings(rng, count) for _ in names])
    moves = rng.standard_normal((active, dim))
    moves *= move / np.linalg.norm(moves @ apparatus.axes, axis=1, keepdims=True)
    shifts = values[:, :active] @ moves / math.sqrt(active or 1)
    lifts = change * values[:, 0] * (well.true(well.start, 0) - well.lowest)
    read = (values + rng.normal(0, 20, len(names))) * log_uniform(rng, 1e-6, 1e6, len(names))
    if family == "gaps":
        read *= rng.choice([1, math.nan, 1e4], read.shape, p=[0.78, 0.2, 0.02])
    space, regrets, rng = well.space(), [], np.random.default_rng(seed)
    optimizer = Optimizer(space, seed=seed, context=names if told else ())
    for shot in range(count):
        proposal = optimizer.ask(dict(zip(names, read[shot], strict=True)) if told else None)
        if shot >= count // 2:
            regrets.append(well.regret(space.encode(optimizer.best().values) - shifts[shot], shot))
        cost = well.true(space.encode(proposal.values) - shifts[shot], shot)
        optimizer.tell(proposal, well.noisy(cost, rng) + lifts[shot])
    return np.mean(regrets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 12], metavar=("FROM", "TO"))
    args = parser.parse_args()
    for family in args.families:
        seeds = range(*args.seeds)
        logs = np.log([[regret(family, seed, told) for seed in seeds] for told in (False, True)])
        (without, told), error = np.exp(logs.mean(axis=1)), np.diff(logs, axis=0).std()
        print(
            f"{family:10} regret {without:.4f} without, {told:.4f} with context:"
            f" {told / without:.2f} ± {told / without * error / math.sqrt(len(seeds)):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
