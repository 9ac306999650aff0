"""Nets that have seen only the rim of a well: which activation lets their minimum fall in?"""

import numpy as np
from plotting import arguments, panels, print_table, save

from shotloop.optimizer.models.mlp import Nets

SEEN = np.array([-2, -1.6, -1.2, -0.8, -0.45, 0.6, 0.9, 1.3, 1.7, 2])
GRID = np.linspace(-2, 2, 401)
FITTED = 0.01  # the mean squared error, of costs with unit variance, at which training stops
MOST_STEPS = 5000


def well(x):
    return -np.exp(-((x / 0.5) ** 2))


def fit(activation, seed):
    """The net's picture of the well, and the steps that it took to fit the shots."""
    level, scale = well(SEEN).mean(), well(SEEN).std()
    x, y = SEEN[:, None], (well(SEEN) - level) / scale
    net, steps = Nets(1, seed, activation=activation), 0
    while steps < MOST_STEPS and np.mean((net.predict(x) - y) ** 2) > FITTED:
        net.train(x, y, [np.arange(len(y))] * 20)
        steps += 20
    return level + scale * net.predict(GRID[:, None])[0], steps


def main():
    args = arguments(__doc__, runs=20)
    figure, axes = panels(3)
    rows = []
    for panel, activation in zip(axes, ("relu", "gelu", "sigmoid"), strict=True):
        curves, steps = zip(*(fit(activation, seed) for seed in range(args.runs)), strict=True)
        minima = GRID[np.argmin(curves, axis=1)]
        stuck = np.abs(minima[:, None] - SEEN).min(axis=1) < 0.05
        rows.append([activation, stuck.sum(), np.median(well(minima)), int(np.median(steps))])
        panel.plot(GRID, np.transpose(curves), color="C0", alpha=0.3, linewidth=1)
        panel.plot(GRID, well(GRID), "k:", SEEN, well(SEEN), "ko")
        panel.set(title=activation, xlabel="parameter", ylabel="cost")
    header = ["Activation", "Minima stuck at a shot", "Median cost at the minimum", "Steps to fit"]
    print_table(header, rows)
    save(figure, args.images, "study-activation")


if __name__ == "__main__":
    main()
