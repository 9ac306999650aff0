"""Where bad shots happen, told apart from shots that are lost at random."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..data import Shots
from ..space import Array
from .distances import squared_distances
from .linalg import inverse_cholesky

_MOST_SHOTS = 300
_SHAPES = ((0.5, 0.7), (1.5, 0.7), (1.0, 4.0))  # length in median distances; signal to noise
_EVIDENCE = 1.0  # in nats, that a pattern must gain over chance


class FeasibilityModel:
    """A Gaussian process on bad (1) or good (0). If chance explains them as well, it is flat."""

    def __init__(self, shots: Shots, place: Callable[[Array], Array]) -> None:
        self._place, self._weights = place, np.zeros(0)
        self.base = self._rate = float(shots.bad.mean())
        shots = shots.thinned(_MOST_SHOTS)
        if shots.bad.all() or not shots.bad.any():
            return
        self._rate = float(shots.bad.mean())
        surplus = shots.bad - self._rate
        lowest = len(shots) / 2 * np.log(surplus @ surplus) - _EVIDENCE
        # A cliff may lie along one knob that otherwise matters little. Picking it has a price.
        suspect = _suspect(shots.x, surplus)
        for view, price in ((place, 0), (lambda x: x * suspect, 1 + np.log(len(suspect)))):
            u = view(shots.x)
            distances = np.sqrt(squared_distances(u, u))
            for length, signal in _SHAPES:
                length *= np.median(distances) + 1e-9
                inverse = inverse_cholesky(
                    signal * np.exp(-distances / length) + np.eye(len(shots))
                )
                scores = inverse @ surplus
                loss = len(shots) / 2 * np.log(scores @ scores) - np.log(inverse.diagonal()).sum()
                if loss + price < lowest:
                    lowest, self._weights = loss + price, signal * inverse.T @ scores
                    self._place, self._u, self._length = view, u, length
        self.base = float(np.quantile(self.probability(shots.x), 0.25))

    def probability(self, x: Array) -> Array:
        if not len(self._weights):
            return np.full(len(x), self._rate)
        distances = np.sqrt(squared_distances(self._place(x), self._u))
        return np.asarray(
            np.clip(self._rate + np.exp(-distances / self._length) @ self._weights, 0, 1)
        )

    def excess(self, x: Array) -> Array:
        """The chance of a bad shot that is due to the setting."""
        return np.asarray(np.maximum(self.probability(x) - self.base, 0) / (1 - self.base + 1e-9))


def _suspect(x: Array, surplus: Array) -> Array:
    """Column weights that single out the column most correlated with bad shots."""
    scales = 1 / (x.std(axis=0) + 1e-9)
    worst = np.abs(surplus @ x * scales).argmax()
    return np.asarray(scales * (np.arange(len(scales)) == worst))
