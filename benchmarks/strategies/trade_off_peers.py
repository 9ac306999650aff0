"""Runs Optuna's GP sampler and Xopt's MOBO on the trade-offs, and stores their curves.

python benchmarks/strategies/trade_off_peers.py SEEDS

It needs optuna==5.1.0, xopt==3.2.2 and torch, and runs only the seeds that are not yet stored.
Both begin with the start and nine random shots. Xopt is told the reference point. A bad shot
counts as the worst costs so far.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from trade_off_problems import EVERY, PROBLEMS, hypervolume

from shotloop.optimizer.strategies.trade_off.pareto import non_dominated

CURVES = Path(__file__).with_suffix(".json")
OPENING = 10


def optuna(problem, seed, opening, fire):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    axes = {f"x{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(problem.dim)}
    study = optuna.create_study(
        directions=["minimize"] * len(problem.senses), sampler=optuna.samplers.GPSampler(seed=seed)
    )
    for x in opening:
        study.enqueue_trial(dict(zip(axes, x.tolist(), strict=True)))
    for _ in range(problem.shots):
        trial = study.ask(axes)
        study.tell(trial, fire([trial.params[name] for name in axes]))


def xopt(problem, seed, opening, fire):
    import pandas as pd
    import torch
    from xopt import VOCS
    from xopt.generators.bayesian import MOBOGenerator

    torch.manual_seed(seed)
    knobs, names = [f"x{i}" for i in range(problem.dim)], list(problem.senses)
    generator = MOBOGenerator(
        vocs=VOCS(
            variables={knob: [0, 1] for knob in knobs}, objectives=dict.fromkeys(names, "MINIMIZE")
        ),
        reference_point=dict(zip(names, problem.reference.tolist(), strict=True)),
    )
    generator.gp_constructor.use_low_noise_prior = False
    for shot in range(problem.shots):
        x = opening[shot] if shot < OPENING else list(map(generator.generate(1)[0].get, knobs))
        generator.add_data(pd.DataFrame([[*x, *fire(x)]], [shot], knobs + names))


def run(peer, problem, seed):
    points, costs = [], []

    def fire(x):
        measured = problem.measure(np.array(x))
        points.append(list(map(float, x)))
        costs.append(None if measured is None else measured.tolist())
        return costs[-1] or np.max(list(filter(None, costs)), axis=0).tolist()

    start, radius = problem.start, problem.opening_radius
    box = np.maximum(start - radius, 0), np.minimum(start + radius, 1)
    opening = [start, *np.random.default_rng(seed).uniform(*box, (OPENING - 1, problem.dim))]
    peer(problem, seed, opening, fire)
    return scored(problem, points, costs)


def scored(problem, points, costs):
    """The true hypervolumes of the shots that measured as not dominated, and of all shots."""
    true = np.array([problem.true(np.array(x)) for x in points])
    measured = np.array([each or [np.inf] * true.shape[1] for each in costs])
    ends = range(EVERY, problem.shots + 1, EVERY)
    sets = {"handed": [non_dominated(measured[:n]) for n in ends], "tried": map(np.arange, ends)}
    return {"bad": costs.count(None)} | {
        name: [round(hypervolume(true[rows], problem.reference), 3) for rows in subsets]
        for name, subsets in sets.items()
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = json.loads(CURVES.read_text())
    for seed in range(int(sys.argv[1])):
        for name, kind in PROBLEMS.items():
            for peer in (optuna, xopt):
                if len(runs := stored.setdefault(name, {}).setdefault(peer.__name__, [])) == seed:
                    runs.append(run(peer, kind(seed), seed))
                    CURVES.write_text(json.dumps(stored) + "\n")
