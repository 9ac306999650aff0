"""Shots to the same hypervolume: `auto` beside the stored runs of trade_off_peers.py.

python benchmarks/strategies/trade_off.py [PROBLEM ...] [--seeds 10]

The hypervolume is the true one of the settings that each hands its user: `front()`, or the shots
that measured as not dominated. "any shot" credits a peer with all its shots, as if it could tell
the good ones.
"""

import argparse
import json
import time

import numpy as np
from trade_off_peers import CURVES
from trade_off_problems import EVERY, PROBLEMS, hypervolume

from shotloop.optimizer import Optimizer


def ours(problem, seed):
    """The curve, the number of bad shots, and the CPU time of the slowest proposal."""
    optimizer = Optimizer(problem.space, seed=seed, objective=problem.senses)
    curve, bad, slowest = [], 0, 0.0
    for shot in range(1, problem.shots + 1):
        began = time.process_time()
        proposal = optimizer.ask()
        slowest = max(slowest, time.process_time() - began)
        costs = problem.measure(problem.point(proposal.values))
        optimizer.tell(proposal, readings=None if costs is None else problem.readings(costs))
        bad += costs is None
        if shot % EVERY == 0:
            true = [problem.true(problem.point(best.values)) for best in optimizer.front()]
            curve.append(hypervolume(np.array(true), problem.reference))
    return curve, bad, slowest


def reached(curve, level):
    """The shots after which the curve stays at the level or above."""
    below = np.flatnonzero(np.r_[-1, curve] < level)[-1]
    return "never" if below == len(curve) else EVERY * (below + 1)


def compare(name, seeds):
    kind = PROBLEMS[name]
    curves, bad, slowest = zip(*(ours(kind(seed), seed) for seed in seeds), strict=True)
    auto = np.mean(curves, axis=0)
    marks = np.array([1, 2, 3, 4]) * len(auto) // 4 - 1
    print(f"{name}, at {EVERY * (marks + 1)} shots; slowest proposal {max(slowest):.2f} s of CPU")
    print(f"  auto ({len(curves)} runs, {np.mean(bad):.1f} bad) {auto[marks].round(3)}")
    for peer, runs in json.loads(CURVES.read_text())[name].items():
        handed, tried, bad = (
            np.mean([run[key] for run in runs], axis=0) for key in ("handed", "tried", "bad")
        )
        for label, curve in ((f"({len(runs)} runs, {bad:.1f} bad)", handed), ("any shot", tried)):
            shots = reached(auto, curve[-1])
            print(f"  {peer} {label} {curve[marks].round(3)}; auto has its last at {shots}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    for name in args.problems:
        compare(name, range(args.seeds))
