"""Choose the model's constants in optimizer/tuning.py, on the problems of families.py.

    python choose_priors.py --seconds 300

It records runs of `auto`, and then asks how good `best()` would have been part of the way through
them with other constants. The shots are the same for all constants, which makes this some ten
times less noisy than comparing whole runs. The search is simultaneous-perturbation stochastic
approximation (SPSA) in the constants' logarithms. Check what it prints with `ablate.py`.
"""

import argparse
import itertools
import math
import time

import families
import numpy as np
import scoring
from problem import log_uniform

from shotloop.optimizer import Optimizer
from shotloop.optimizer.tuning import TUNING

# How far each constant's logarithm is perturbed.
WIDTHS = {
    **dict.fromkeys(["zoom"], 0.12),
    **dict.fromkeys(["spread", "length", "curvature", "offset", "offset_smoothness"], 0.25),
    **dict.fromkeys(["skew", "smoothness", "relevance", "coupling", "window", "noise_spread"], 0.3),
    **dict.fromkeys(["wariness", "inward", "size_spread", "rough_length", "zoom_column"], 0.35),
    **dict.fromkeys(["length_spread", "curvature_spread", "offset_spread", "skew_spread"], 0.4),
    **dict.fromkeys(["bend_spread", "roughness_spread", "offset_follows", "anchor", "reach"], 0.4),
    **dict.fromkeys(["size", "centre_power", "cost_noise", "signal_noise", "power_spread"], 0.5),
    **dict.fromkeys(["roughness", "faintest", "gradient_drift", "promise", "window_noise"], 0.6),
    **dict.fromkeys(["flattening", "misfit", "level_drift", "tails", "coupling_freedom"], 0.7),
    **dict.fromkeys(["nugget"], 0.7),
}


def recorded(seeds):
    """For each problem: itself, its space, and its shots until it was solved."""
    for seed, family in itertools.product(seeds, families.FAMILIES):
        problem, shots = families.make(family, seed), []
        scoring.score(problem, seed, shots)
        yield problem, problem.space(), shots


def log_regret(problem, space, shots):
    optimizer = Optimizer(space, options={"model": "gp"})
    for values, cost in shots:
        optimizer.observe(values, cost)
    best = optimizer.best()
    regret = problem.regret(space.encode(best.values), len(shots)) if best else 1
    return math.log(max(regret, 0) + 0.03)


def search(runs, seconds, rate=0.03):
    """The constants' logarithms, averaged over the second half of the search."""
    rng, widths = np.random.default_rng(0), np.array(list(WIDTHS.values()))
    logs, trail = np.log([getattr(TUNING, name) for name in WIDTHS]), []
    end = time.process_time() + seconds
    while time.process_time() < end:
        problem, space, shots = runs[rng.integers(len(runs))]
        count = round(log_uniform(rng, max(6, len(shots) / 5), len(shots)))
        signs, losses = rng.choice([-1, 1], len(logs)), []
        for step in (signs * widths, -signs * widths):
            scoring.set_constants(dict(zip(WIDTHS, np.exp(logs + step), strict=True)))
            losses.append(log_regret(problem, space, shots[:count]))
        logs = logs - rate * np.clip(losses[0] - losses[1], -1, 1) * signs * widths
        trail.append(logs)
    return np.mean(trail[len(trail) // 2 :], axis=0), len(trail)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 120], metavar=("FROM", "TO"))
    args = parser.parse_args()
    before = {name: getattr(TUNING, name) for name in WIDTHS}
    logs, steps = search(list(recorded(range(*args.seeds))), args.seconds)
    print(f"after {steps} steps:")
    for (name, old), new in zip(before.items(), np.exp(logs), strict=True):
        print(f"{name:18} {old:7.3g} -> {new:.3g}")


if __name__ == "__main__":
    main()
