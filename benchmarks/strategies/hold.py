"""The signal that `hold` loses on moving peaks, beside hands off and a tuned dither.

python benchmarks/strategies/hold.py [FAMILY ...]
python benchmarks/strategies/hold.py --long 100000 --knobs 3
"""

from __future__ import annotations

import argparse
import resource
import time
from collections import deque

import numpy as np
from drifts import FAMILIES, Array, Drift, Family
from scipy.stats import gmean

from shotloop.optimizer import Optimizer, Parameter, Proposal


def dithered(drift: Drift, seed: int) -> Array:
    """The loss of simultaneous perturbation, for each size and gain of a grid."""
    family, rng = drift.family, np.random.default_rng(seed)
    sizes, gains = np.meshgrid(np.geomspace(0.002, 0.4, 12), np.geomspace(1e-4, 0.5, 14))
    size, gain = family.width * sizes.reshape(-1, 1), family.width**2 * gains.reshape(-1, 1)
    x, signal = np.tile(drift.start, (len(size), 1)), np.zeros(len(size))
    moves = deque([0 * x] * ((family.late + 1) // 2))
    for shot in range(0, drift.shots, 2):
        step = size * rng.choice([-1, 1], family.knobs)
        signal += drift.signal(x + step, shot) + drift.signal(x - step, shot + 1)
        fall = np.nan_to_num(drift.cost(x - step, shot + 1) - drift.cost(x + step, shot))
        moves.append(gain * fall[:, None] * step / size**2)
        x = np.clip(x + moves.popleft(), 0, 1)
    return 1 - signal / drift.shots


def held(drift: Drift, seed: int) -> float:
    space = [Parameter(f"x{i}", 0, 1, start=float(x)) for i, x in enumerate(drift.start)]
    sensed = ["room"] if drift.family.room else []
    optimizer = Optimizer(space, "hold", seed, context=sensed)
    waiting: deque[tuple[Proposal, float]] = deque()
    signal = 0.0
    for shot in range(drift.shots):
        proposal = optimizer.ask(context=dict.fromkeys(sensed, drift.room[shot]))
        x = np.array(list(proposal.values.values()))
        signal += float(drift.signal(x, shot))
        waiting.append((proposal, float(drift.cost(x, shot))))
        if len(waiting) > drift.family.late:
            optimizer.tell(*waiting.popleft())
    return 1 - signal / drift.shots


def compare(names: list[str], seeds: range) -> None:
    ratios = []
    print(
        "| Family | Hands off | Tuned dither | `hold` | Dither over `hold` |\n" + "| --- " * 5 + "|"
    )
    for name in names:
        drifts = {seed: Drift(FAMILIES[name], seed) for seed in seeds}
        idle = np.mean([1 - d.signal(d.start, t) for d in drifts.values() for t in range(d.shots)])
        tuned = np.mean([dithered(drift, seed) for seed, drift in drifts.items()], axis=0).min()
        ours = np.mean([held(drift, seed) for seed, drift in drifts.items()])
        ratios.append(tuned / ours)
        print(f"| {name} | {idle:.1%} | {tuned:.2%} | {ours:.2%} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | | {gmean(ratios):.2f} |")


def endure(shots: int, knobs: int) -> None:
    """Loss, CPU time and memory through one long run, and the time to rebuild from its shots."""
    drift = Drift(Family(knobs, 0.02, swing=0.6, period=2000), 0, shots)
    space = [Parameter(f"x{i}", 0, 1, start=float(x)) for i, x in enumerate(drift.start)]
    optimizer, log = Optimizer(space, "hold"), np.full((shots, knobs + 3), np.nan)
    for part in np.array_split(np.arange(shots), 5):
        for shot in part:
            began = time.process_time()
            proposal = optimizer.ask()
            spent, x = time.process_time() - began, np.array(list(proposal.values.values()))
            optimizer.tell(proposal, cost := float(drift.cost(x, shot)))
            log[shot] = *x, cost, drift.signal(x, shot), 1e3 * spent
        signal, times = log[part, -2:].T
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"to shot {part[-1] + 1}: lost {1 - signal.mean():.2%}, {memory:.1f} MB,"
            f" a proposal {times.mean():.2f} ms (99% under {np.quantile(times, 0.99):.1f},"
            f" longest {times.max():.0f})",
            flush=True,
        )
    rebuilt, began = Optimizer(space, "hold"), time.process_time()
    for row in log:
        rebuilt.observe({f"x{i}": row[i] for i in range(knobs)}, row[knobs])
    observed = time.process_time()
    x = np.array(list(rebuilt.ask().values.values()))
    print(
        f"rebuilt: {observed - began:.1f} s to observe, {time.process_time() - observed:.1f} s to"
        f" propose, with a signal of {drift.signal(x, shots - 1):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100, help="the constants saw 0 to 5")
    parser.add_argument("--long", type=int, help="shots of one long run, instead")
    parser.add_argument("--knobs", type=int, default=10, help="of the long run")
    args = parser.parse_args()
    if args.long:
        endure(args.long, args.knobs)
    else:
        compare(args.families, range(args.first_seed, args.first_seed + args.seeds))


if __name__ == "__main__":
    main()
