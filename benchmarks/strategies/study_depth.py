"""Does a deeper net find the bottom of a random 10-dimensional quadratic sooner? (`sann`)"""

import numpy as np
from contenders import Run
from plotting import arguments, panels, print_table, save

from shotloop.optimizer import Optimizer

DEPTHS = range(2, 10)
SHOTS = 100


def lowest_costs(depth, seed):
    run = Run("quadratic", seed, SHOTS, noise=0, drift=0)
    optimizer = Optimizer(run.space, "sann", seed, options={"depth": depth, "trust_region": 1})
    while not run.finished:
        proposal = optimizer.ask()
        optimizer.tell(proposal, run.fire(run.space.encode(proposal.values)))
    return run.curve


def main():
    args = arguments(__doc__, runs=3)
    figure, (panel,) = panels(1)
    rows = []
    for depth in DEPTHS:
        curves = np.array([lowest_costs(depth, seed) for seed in range(args.runs)])
        panel.semilogy(np.median(curves, axis=0), label=f"{depth} layers")
        rows.append([depth, *np.quantile(curves[:, -1], [0.5, 0, 1])])
    print_table(["Hidden layers", "Median lowest cost", "Best run", "Worst run"], rows)
    panel.set(xlabel="shots", ylabel="lowest cost, median")
    panel.legend(ncols=2, fontsize="small")
    save(figure, args.images, "study-depth")


if __name__ == "__main__":
    main()
