"""Functions drawn by bagging, dropout and Bayes by backpropagation, on two wells.

The first well is measured closely; the second, which is deeper, only on its flanks.
"""

import time

import numpy as np
from plotting import arguments, panels, print_table, save

from shotloop.optimizer.models.mlp import Nets

SEEN = np.r_[np.linspace(-2, 0.2, 14), 0.62, 1.38, 2]
GRID = np.linspace(-2, 2, 401)
STEPS = 600


def wells(x):
    return -np.exp(-(((x + 1) / 0.4) ** 2)) - 1.6 * np.exp(-(((x - 1) / 0.5) ** 2))


def draws(randomness, count):
    """Drawn functions on the grid, and the milliseconds that a training step of one net takes."""
    level, scale = wells(SEEN).mean(), wells(SEEN).std()
    curves = []
    for seed in range(count):
        if randomness == "bagging" or seed == 0:
            net, began = Nets(1, seed, randomness=randomness), time.process_time()
            net.train(SEEN[:, None], (wells(SEEN) - level) / scale, [np.arange(len(SEEN))] * STEPS)
            milliseconds = 1000 * (time.process_time() - began) / STEPS
        net.redraw()
        curves.append(level + scale * net.predict(GRID[:, None])[0])
    return np.array(curves), milliseconds


def main():
    args = arguments(__doc__, runs=30)
    figure, axes = panels(3)
    rows = []
    for panel, randomness in zip(axes, ("bagging", "dropout", "bayes"), strict=True):
        curves, milliseconds = draws(randomness, args.runs)
        errors = [np.interp(SEEN, GRID, curve) - wells(SEEN) for curve in curves]
        second = (GRID[curves.argmin(axis=1)] > 0).sum()
        spread = curves[:, np.abs(GRID - 1).argmin()].std()
        rows.append([randomness, second, np.sqrt(np.mean(np.square(errors))), spread, milliseconds])
        panel.plot(GRID, curves.T, color="C0", alpha=0.3, linewidth=1)
        panel.plot(GRID, wells(GRID), "k:", SEEN, wells(SEEN), "ko")
        panel.set(title=randomness, xlabel="parameter", ylabel="cost")
    header = ["Draws that pick the second well", "Error at the shots", "Spread in the second well"]
    print_table(["Randomness", *header, "ms a step"], rows)
    save(figure, args.images, "study-randomness")


if __name__ == "__main__":
    main()
