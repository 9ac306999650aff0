"""The acquisitions of `gp` against random search, on a function to maximise."""

import numpy as np
from plotting import print_table

from shotloop.optimizer import Optimizer

ACQUISITIONS = {
    "pi": {"acquisition": "pi", "epsilon": 0.01},
    "ei": {"acquisition": "ei", "epsilon": 0.01},
    "pi+ei": {"acquisition": "pi+ei", "epsilon": 0.01},
    "ucb": {"acquisition": "ucb"},
    "gp-ucb": {"acquisition": "gp-ucb"},
    "thompson": {"acquisition": "thompson"},
    "active": {"acquisition": "active"},
}


def rewards(function, space, steps, seed, strategy, options=None):
    """The reward at the start, and after each step."""
    optimizer, seen = Optimizer(space, strategy, seed, maximize=True, options=options), []
    while len(seen) <= steps and not optimizer.exhausted:
        proposal = optimizer.ask()
        seen.append(function(**proposal.values))
        optimizer.tell(proposal, seen[-1])
    return seen


def race(function, space, steps, runs, panel, *, top, checkpoints, entries=ACQUISITIONS):
    """Plot the mean best reward; print it at the checkpoints, with the cumulative regret."""
    cases = {name: ("gp", {"opening": 1, **options}) for name, options in entries.items()}
    rows = []
    for name, case in (cases | {"random": ("random",)}).items():
        seen = np.array([rewards(function, space, steps, seed, *case) for seed in range(runs)])
        best = np.maximum.accumulate(seen, axis=1).mean(axis=0)
        panel.plot(best, "k--" if name == "random" else "-", label=name)
        rows.append([name, *best[checkpoints], (top - seen).sum(axis=1).mean()])
    print_table(["Search", *(f"Best after {n}" for n in checkpoints), "Cumulative regret"], rows)
    panel.set(xlabel="steps", ylabel="best so far, mean")
    panel.legend(ncols=2, fontsize="small")
