"""Tune a net's batch size, learning rate and activation: an integer, a log scale and a choice."""

import warnings

import numpy as np
from moons import accuracy
from plotting import arguments, panels, save
from race import ACQUISITIONS, race, rewards
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from shotloop.optimizer import Choice, Parameter

SPACE = [
    Parameter("log2_batch", 2, 7, start=7, integer=True),
    Parameter("rate", 1e-6, 1, start=1e-6, log=True),
    Choice("activation", ["relu", "logistic"], start="logistic"),
]
GOOD = 0.98


def score(log2_batch, rate, activation):
    settings = {"batch_size": 2**log2_batch, "learning_rate_init": rate, "max_iter": 10}
    return accuracy(MLPClassifier((32, 32), activation, random_state=0, **settings))


def main():
    args = arguments(__doc__, runs=6)
    warnings.simplefilter("ignore", ConvergenceWarning)
    figure, (panel,) = panels(1)
    entries = {name: ACQUISITIONS[name] for name in ("pi", "ei", "gp-ucb")}
    race(score, SPACE, 15, args.runs, panel, top=1, checkpoints=[3, 7, 15], entries=entries)
    grid = np.array(rewards(score, SPACE, 100, 0, "grid", {"points": 7}))
    print(f"{np.sum(grid >= GOOD)} of a grid's {len(grid)} points reach {GOOD}; best {grid.max()}")
    save(figure, args.images, "example-net")


if __name__ == "__main__":
    main()
