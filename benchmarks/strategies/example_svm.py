"""Tune a support vector machine's C and γ."""

from moons import accuracy
from plotting import arguments, panels, save
from race import race
from sklearn.svm import SVC

from shotloop.optimizer import Parameter

SPACE = [
    Parameter("penalty", 1e-4, 1e2, start=1e-3, log=True),
    Parameter("gamma", 1e-4, 1e3, start=1e-3, log=True),
]


def score(penalty, gamma):
    return accuracy(SVC(C=penalty, gamma=gamma))


def main():
    args = arguments(__doc__, runs=10)
    figure, (panel,) = panels(1)
    race(score, SPACE, 15, args.runs, panel, top=1, checkpoints=[3, 7, 15])
    save(figure, args.images, "example-svm")


if __name__ == "__main__":
    main()
