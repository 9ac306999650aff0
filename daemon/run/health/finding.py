"""What the health checks take in and give out."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Finding:
    """A change in the experiment's health, and the shot at which it seems to have begun."""

    kind: Literal["stuck", "collapse", "drift", "recovered"]
    message: str
    since: int


class Sample(NamedTuple):
    """A shot as the checks remember it. A bad shot's cost is infinite."""

    number: int
    point: NDArray[np.float64]
    values: Any
    cost: float
