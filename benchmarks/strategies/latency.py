"""CPU seconds for a proposal, with its refits and `best()`, once many shots are known."""

import argparse
import resource
import time

import numpy as np
from contenders import Run, optuna_study

from shotloop.optimizer import STRATEGIES, Optimizer


def shotloop_steps(run, points, strategy):
    optimizer = Optimizer(run.space, strategy)
    for x in points:
        optimizer.observe(run.space.decode(x), run.fire(x))
    while True:
        yield
        source = "de"
        while source == "de":  # sann's every fourth shot involves no model
            proposal = optimizer.ask()
            optimizer.tell(proposal, run.fire(run.space.encode(proposal.values)))
            source = proposal.source
        optimizer.best()


def optuna_steps(run, points, _):
    from optuna.trial import create_trial

    study, axes = optuna_study(run.space.dim, seed=0)
    for x in points:
        values = dict(zip(axes, x.tolist(), strict=True))
        study.add_trial(create_trial(params=values, distributions=axes, value=run.fire(x)))
    while True:
        yield
        trial = study.ask(axes)
        study.tell(trial, run.fire([trial.params[name] for name in axes]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tuners", nargs="+", choices=["auto", "gp", "sann", "optuna"])
    parser.add_argument("--parameters", type=int, default=63)
    parser.add_argument("--shots", type=int, default=500)
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()
    for tuner in args.tuners:
        run = Run("quadratic", 0, args.shots, dimension=args.parameters)
        points = np.random.default_rng(0).normal(0.5, 0.1, (args.shots, args.parameters)).clip(0, 1)
        points[0] = run.start
        steps = (shotloop_steps if tuner in STRATEGIES else optuna_steps)(run, points, tuner)
        clock = [time.process_time() for _ in zip(range(args.steps + 2), steps, strict=False)]
        first, *later = np.diff(clock)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{tuner}: first {first:.3f} s, then mean {np.mean(later):.3f} s and longest"
            f" {max(later):.3f} s; peak memory so far {peak:.0f} MB"
        )


if __name__ == "__main__":
    main()
