"""Runs `auto` on a problem, and counts the shots that it needs."""

import numpy as np

from shotloop.optimizer import Optimizer

LEVELS = np.array([0.3, 0.17, 0.1, 0.05, 0.03])  # of regret, at which shots are counted


def run(problem, seed, shots=None, **options):
    """After each shot, `best()` and its point. Proposals are one shot ahead, as in the daemon.

    Each setting and its cost are appended to `shots`, if that is a list.
    """
    space, rng = problem.space(), np.random.default_rng(seed)
    optimizer = Optimizer(space, seed=seed, options=options)
    proposal = optimizer.ask()
    for shot in range(problem.shots):
        following = optimizer.ask()
        cost = problem.true(space.encode(proposal.values), shot)
        cost = None if cost is None else problem.noisy(cost, rng)
        optimizer.tell(proposal, cost)
        if shots is not None:
            shots.append((proposal.values, cost))
        best, proposal = optimizer.best(), following
        yield best, space.encode(best.values) if best else problem.start


def score(problem, seed, shots=None, **options):
    """The mean over LEVELS of ln(shots after which the regret stays below it), and the last regret.

    A level that is never reached counts as twice the budget, or more if it is missed by far.
    """
    regrets = []
    for shot, (_, x) in enumerate(run(problem, seed, shots, **options)):
        regrets.append(problem.regret(x, shot))
        if shot > 5 and max(regrets[-6:]) < LEVELS[-1]:
            break
    needed = 1 + (np.array(regrets) > LEVELS[:, None]).sum(axis=1)
    last = float(np.median(regrets[-5:]))
    missed = np.clip(last / LEVELS, 1, 9) ** 0.5
    return float(np.log(needed * missed).mean()), last


def set_constants(values):
    """Change constants of `auto` for this whole process."""
    from shotloop.optimizer.tuning import TUNING

    for name, value in values.items():
        getattr(TUNING, name)  # a misspelt name is an error
        object.__setattr__(TUNING, name, value)
