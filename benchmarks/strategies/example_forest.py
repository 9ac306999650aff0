"""Tune a random forest's size and depth: two integers, on a rough landscape."""

from functools import cache

from moons import accuracy
from plotting import arguments, panels, save
from race import race
from sklearn.ensemble import RandomForestClassifier

from shotloop.optimizer import Parameter

SPACE = [
    Parameter("trees", 1, 30, start=1, integer=True),
    Parameter("depth", 1, 10, start=1, integer=True),
]


@cache
def score(trees, depth):
    return accuracy(RandomForestClassifier(trees, max_depth=depth, random_state=0))


def main():
    args = arguments(__doc__, runs=10)
    figure, (panel,) = panels(1)
    race(score, SPACE, 15, args.runs, panel, top=1, checkpoints=[3, 7, 15])
    save(figure, args.images, "example-forest")


if __name__ == "__main__":
    main()
