"""What the optimiser asks of a strategy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Estimate, History, Shots
from ..goal import Goal
from ..space import Array, Box, UnitCube, Values

if TYPE_CHECKING:
    from ..models.structured_gp.model import FittedGP

_FEWEST_TO_DOUBT = 12  # good shots, before a model may overrule the lowest one


class Suggestion(NamedTuple):
    x: Array
    source: str
    insist: bool = False  # if max_step keeps it out of reach, walk there before asking again


class Strategy(ABC):
    """Makes suggestions from the history. One that is built anew from the history does as well.

    The optimiser replaces `cube` when a parameter is frozen or released.
    """

    wary = False  # whether it repeats a record that is too good to believe
    resumes = False  # whether it chooses for itself where to go on after earlier shots
    history_type = History
    context: tuple[float, ...] = ()  # the latest readings, which the optimiser sets
    goal = Goal()  # the optimiser sets its own

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        self.cube, self.history, self.options, self.seed = cube, history, options, seed
        # Only suggestions move `_kept`, if they use it, so that `best` cannot change a run.
        self._kept: FittedGP | None = None
        self._latest: FittedGP | None = None

    @abstractmethod
    def suggest(self, rng: np.random.Generator) -> Suggestion: ...

    @property
    @abstractmethod
    def model_free(self) -> bool:
        """Whether the next suggestion would be the same whatever the pending results are."""

    @property
    def exhausted(self) -> bool:
        return False

    @property
    def settled(self) -> bool:
        """Whether the model sees nothing left to gain. Only `auto` can tell."""
        return False

    def new_run(self) -> Strategy:
        """The strategy that goes on once the history has begun a new run: by default a new one."""
        successor = type(self)(self.cube, self.history, self.options, self.seed)
        successor.goal, successor.context = self.goal, self.context
        return successor

    @property
    def scales(self) -> Array:
        """For each column, the share of its range that is in use; all of it before any model."""
        return np.minimum(self._latest.scales, 1) if self._latest else np.ones(self.cube.dim)

    def lowest(self) -> Array:
        """The point that measured lowest, or the start."""
        shots = self.history.shots
        return shots.x[np.nanargmin(shots.cost)] if self.history.good_count else self.cube.start

    def centre(self) -> Array:
        """Of the trust region: the lowest shot, unless another is clearly better by now."""
        lowest = self.lowest()
        if self.goal.limits and not self.roams:
            good = self.history.shots.good()
            within = good[self.cube.allows(good.x)]
            lowest = within.x[within.cost.argmin()] if len(within) else self.cube.repair(lowest)
        if self.roams or self.history.good_count < _FEWEST_TO_DOUBT:
            return lowest
        model = self._kept = self.model()
        points = np.array([lowest, model.incumbent])
        at = model.posterior.predict(points)
        doubt = np.sqrt(at.variance[1] + model.prior.noise(at.mean)[1])
        return np.asarray(points[int(at.mean[0] - at.mean[1] > doubt)])

    def trusted(self) -> Box:
        """The trust region, which no proposal leaves."""
        return self.cube.box(self.centre(), np.asarray(self.options.get("trust_region", 1.0)))

    def setting_for(self, suggestion: Suggestion) -> Values:
        """The nearest feasible setting within the trust region, unless it is to escape a limit."""
        space, x = self.cube.space, suggestion.x
        if self.roams or suggestion.source in ("way-in", "retreat"):
            return space.setting_near(x)
        centre = space.vector(space.setting_near(self.centre()))
        low, high = map(space.from_unit, self.trusted())
        region = space.region.within(np.minimum(low, centre), np.maximum(high, centre))
        return space.values(region.repair_towards(space.from_unit(x), centre))

    @property
    def roams(self) -> bool:
        """Whether the trust region is the whole space."""
        return bool(np.min(self.options.get("trust_region", 1.0)) == 1)

    def best(self) -> Estimate:
        """The setting to keep. There is at least one good shot."""
        model = self.model()
        if self.roams:
            self._kept = model
        return model.estimate(model.incumbent)

    def noise(self) -> float:
        model = self.model()
        level = model.posterior.predict(model.incumbent[None]).mean
        return float(model.in_cost(level, model.prior.noise(level))[1][0])

    def model(self) -> FittedGP:
        """The model of the shots so far. Its fit starts from the one in `_kept`."""
        from ..models.structured_gp.model import FittedGP

        shots, latest = self.modelled(), self._latest
        if not (
            latest
            and latest.cube is self.cube
            and np.array_equal(latest.shots.row, shots.row)
            and latest.context == self.context
        ):
            earlier = self.earlier_model(shots)
            self._latest = latest = FittedGP(
                self.cube, shots, earlier, wary=self.wary, context=self.context
            )
        return latest

    def earlier_model(self, shots: Shots) -> FittedGP | None:
        """The kept model, if these shots go on from its own."""
        kept = self._kept
        return (
            kept if kept and np.array_equal(kept.shots.row, shots.row[: len(kept.shots)]) else None
        )

    def modelled(self) -> Shots:
        """The shots that the model is to describe."""
        return self.history.shots
