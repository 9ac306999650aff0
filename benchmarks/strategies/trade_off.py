"""Shots to the same hypervolume: `auto` beside the stored runs of trade_off_peers.py.

python benchmarks/strategies/trade_off.py FOLDER [PROBLEM ...] [--seeds 5]

The hypervolume is the true one of the settings that each hands its user: `front()`, or the shots
that measured as not dominated. "any shot" credits a peer with all its shots, as if it could tell
the good ones.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from trade_off_problems import PROBLEMS

from shotloop.optimizer import Optimizer
from shotloop.optimizer.strategies.trade_off.pareto import non_dominated

EVERY = 5  # shots between scores


def hypervolume(costs, reference):
    """Exact, by slices along the last objective."""
    costs = costs[(costs < reference).all(axis=1)]
    if len(reference) == 1 or not len(costs):
        return float((reference[0] - costs[:, 0]).max(initial=0))
    costs = costs[costs[:, -1].argsort()]
    depths = np.diff(np.r_[costs[:, -1], reference[-1]])
    return sum(d * hypervolume(costs[: i + 1, :-1], reference[:-1]) for i, d in enumerate(depths))


def ours(problem, seed, **options):
    """The curve, the number of bad shots, and the CPU time of the slowest proposal."""
    optimizer = Optimizer(problem.space, seed=seed, objective=problem.senses, options=options)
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


def theirs(problem, path):
    """The curves of the shots that measured best and of all shots, and the number of bad ones."""
    run = json.loads(path.read_text())
    true = np.array([problem.true(np.array(x)) for x in run["points"]])
    measured = np.array([costs or [np.inf] * true.shape[1] for costs in run["costs"]])
    ends = range(EVERY, problem.shots + 1, EVERY)
    handed = [hypervolume(true[non_dominated(measured[:end])], problem.reference) for end in ends]
    tried = [hypervolume(true[:end], problem.reference) for end in ends]
    return handed, tried, run["costs"].count(None)


def reached(curve, level):
    """The shots after which the curve stays at the level or above."""
    below = np.flatnonzero(np.r_[-1, curve] < level)[-1]
    return "never" if below == len(curve) else EVERY * (below + 1)


def compare(folder, name, seeds):
    kind = PROBLEMS[name]
    curves, bad, slowest = zip(*(ours(kind(seed), seed) for seed in seeds), strict=True)
    auto = np.mean(curves, axis=0)
    marks = np.array([1, 2, 3, 4]) * len(auto) // 4 - 1
    print(f"{name}, at {EVERY * (marks + 1)} shots; slowest proposal {max(slowest):.2f} s of CPU")
    print(f"  auto ({len(curves)} runs, {np.mean(bad):.1f} bad) {auto[marks].round(3)}")
    for peer in ("optuna", "xopt"):
        paths = sorted(folder.glob(f"{name}.{peer}.*.json"))
        if runs := [theirs(kind(int(path.suffixes[-2][1:])), path) for path in paths]:
            handed, tried, bad = (np.mean(column, axis=0) for column in zip(*runs, strict=True))
            for label, curve in (
                (f"({len(runs)} runs, {bad:.1f} bad)", handed),
                ("any shot", tried),
            ):
                shots = reached(auto, curve[-1])
                print(f"  {peer} {label} {curve[marks].round(3)}; auto has its last at {shots}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    for name in args.problems:
        compare(args.folder, name, range(args.seeds))
