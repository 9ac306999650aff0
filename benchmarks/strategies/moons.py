"""The data that the three classifiers learn: scikit-learn's two moons."""

from sklearn.datasets import make_moons

TRAINING = make_moons(300, noise=0.15, random_state=0)
TEST = make_moons(1000, noise=0.15, random_state=1)


def accuracy(classifier):
    return classifier.fit(*TRAINING).score(*TEST)
