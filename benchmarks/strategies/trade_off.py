"""Shots to the same hypervolume: `auto` beside the stored runs of trade_off_peers.py.

python benchmarks/strategies/trade_off.py [PROBLEM ...] [--seeds 10]

The hypervolume is the true one of the settings that each hands its user: `front()`, or the shots
that measured as not dominated. In brackets a peer is credited with all its shots, as if it could
tell the good ones.
"""

import argparse
import json

import numpy as np
from trade_off_peers import CURVES
from trade_off_problems import EVERY, PROBLEMS, hypervolume

from shotloop.optimizer import Optimizer


def ours(problem, seed):
    """The curve, and the number of bad shots."""
    optimizer = Optimizer(problem.space, seed=seed, objective=problem.senses)
    curve, bad = [], 0
    for shot in range(1, problem.shots + 1):
        proposal = optimizer.ask()
        costs = problem.measure(problem.point(proposal.values))
        optimizer.tell(proposal, readings=None if costs is None else problem.readings(costs))
        bad += costs is None
        if shot % EVERY == 0:
            true = [problem.true(problem.point(best.values)) for best in optimizer.front()]
            curve.append(hypervolume(np.array(true), problem.reference))
    return curve, bad


def reached(curve, level):
    """The shots after which the curve stays at the level or above."""
    below = np.flatnonzero(np.r_[-1, curve] < level)[-1]
    return "never" if below == len(curve) else EVERY * (below + 1)


def compare(name, seeds):
    """A row for `auto`, and one for each peer."""
    curves, bad = zip(*(ours(PROBLEMS[name](seed), seed) for seed in seeds), strict=True)
    auto = np.mean(curves, axis=0)
    marks = [len(auto) // 2 - 1, -1]
    half, last = (f"{auto[mark]:.4g}" for mark in marks)
    problem = f"`{name}`, {EVERY * len(auto)} shots"
    print(f"| {problem} | `auto` | {len(seeds)} | {np.mean(bad):.1f} | {half} | {last} | |")
    for peer, runs in json.loads(CURVES.read_text())[name].items():
        handed, tried, bad = (
            np.mean([run[key] for run in runs], axis=0) for key in ("handed", "tried", "bad")
        )
        half, last = (f"{handed[mark]:.4g} ({tried[mark]:.4g})" for mark in marks)
        shots = f"{reached(auto, handed[-1])} ({reached(auto, tried[-1])})"
        print(f"| | {peer} | {len(runs)} | {bad:.1f} | {half} | {last} | {shots} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    print("| Problem | Tuner | Runs | Bad shots | At half | At the end | Shots `auto` needs |")
    print("| --- " * 7 + "|")
    for name in args.problems:
        compare(name, range(args.seeds))
