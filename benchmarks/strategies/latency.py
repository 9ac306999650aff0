"""CPU seconds for a proposal, with its refits and `best()`, once many shots are known."""

import argparse
import contextlib
import logging
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from contenders import Run, optuna_study
from plotting import print_table

from shotloop.optimizer import Optimizer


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


def mloop_steps(run, points, _):
    from mloop.learners import NeuralNetLearner

    def report(points):
        for x in points:
            learner.costs_in_queue.put((x, run.fire(x), 0.0, False))
        while len(learner.all_costs) < len(run.curve):
            learner.get_params_and_costs()

    dim = run.space.dim
    box = {"min_boundary": np.zeros(dim), "max_boundary": np.ones(dim)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        learner = NeuralNetLearner(num_params=dim, learner_archive_filename=None, **box)
        learner.log = logging.getLogger("mloop")
        learner.create_neural_net()
        report(points)
        learner.cost_scaler_init_index = len(points)
        learner._init_cost_scaler()
        while True:
            yield
            learner._fit_neural_net(0)
            report([learner.find_next_parameters(0)])


def timed(case):
    """A row of the table, for TUNER,PARAMETERS,SHOTS,PROPOSALS."""
    tuner, *numbers = case.split(",")
    dim, shots, proposals = map(int, numbers)
    run = Run("quadratic", 0, shots, dimension=dim)
    points = np.random.default_rng(0).normal(0.5, 0.1, (shots, dim)).clip(0, 1)
    points[0] = run.start
    stepper = {"optuna": optuna_steps, "m-loop": mloop_steps}.get(tuner, shotloop_steps)
    with contextlib.closing(stepper(run, points, tuner)) as steps:
        clock = [time.process_time() for _ in zip(range(proposals + 2), steps, strict=False)]
    first, *later = np.diff(clock).tolist()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [tuner, dim, f"{shots:,}", statistics.mean(later), max(later), first, round(peak)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="TUNER,PARAMETERS,SHOTS,PROPOSALS")
    # A process for each, so that it loads its own libraries; what they print goes to stderr.
    with ProcessPoolExecutor(1, None, os.dup2, (2, 1), max_tasks_per_child=1) as pool:
        rows = list(pool.map(timed, parser.parse_args().cases))
    print_table(["Tuner", "Parameters", "Shots", "Mean", "Longest", "First", "MB"], rows)


if __name__ == "__main__":
    main()
