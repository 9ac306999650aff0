"""Distances between points. It needs only numpy, so the first shots wait for no import."""

from __future__ import annotations

import numpy as np

from ..space import Array


def squared_distances(a: Array, b: Array) -> Array:
    squares = a @ b.T
    squares *= -2
    squares += (a * a).sum(axis=1)[:, None]
    squares += (b * b).sum(axis=1)
    return np.asarray(np.maximum(squares, 0, out=squares))
