"""What the optimiser asks of a strategy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..domain import Box, Domain
from ..history import Estimate, History, Shots
from ..parameters import Array

if TYPE_CHECKING:
    from ..models.landscape import Landscape


class Suggestion(NamedTuple):
    x: Array
    source: str
    insist: bool = False  # if max_step keeps it out of reach, walk there before asking again


class Strategy(ABC):
    """It reads the history and keeps nothing that the history could not rebuild.

    The optimiser replaces `domain` when a parameter is frozen or released.
    """

    wary = False  # whether it repeats a record that is too good to believe

    def __init__(self, domain: Domain, history: History, options: dict[str, Any], seed: int):
        self.domain, self.history, self.options, self.seed = domain, history, options, seed
        self._kept: Landscape | None = None
        self._latest: Landscape | None = None

    @abstractmethod
    def suggest(self, rng: np.random.Generator) -> Suggestion: ...

    @property
    @abstractmethod
    def model_free(self) -> bool:
        """Whether the next suggestion would be the same whatever the pending results are."""

    @property
    def exhausted(self) -> bool:
        return False

    def lowest(self) -> Array:
        """The point that measured lowest, or the start."""
        shots = self.history.shots
        return shots.x[np.nanargmin(shots.cost)] if self.history.good_count else self.domain.start

    def trusted(self) -> Box:
        """The trust region: a box round the lowest shot, which no proposal leaves."""
        return self.domain.box(self.lowest(), np.asarray(self.options.get("trust_region", 1.0)))

    @property
    def roams(self) -> bool:
        """Whether the trust region is the whole space."""
        return bool(np.min(self.options.get("trust_region", 1.0)) == 1)

    def best(self) -> Estimate:
        """The setting to keep. There is at least one good shot."""
        landscape = self._kept = self.landscape()
        return landscape.estimate(landscape.incumbent)

    def landscape(self) -> Landscape:
        """The model of the shots so far. Its fit starts from the one in `_kept`."""
        from ..models.landscape import Landscape

        latest, shots = self._latest, self.modelled()
        if not latest or len(latest.shots) < len(shots) or latest.domain is not self.domain:
            self._latest = latest = Landscape(self.domain, shots, self._kept, wary=self.wary)
        return latest

    def modelled(self) -> Shots:
        """The shots that the landscape is to describe."""
        return self.history.shots
