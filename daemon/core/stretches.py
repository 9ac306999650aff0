"""Splits a column where a mask over it changes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def stretches(values: NDArray[Any], mask: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """The values in each unbroken stretch where the mask is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return np.split(values, edges)[1::2]
