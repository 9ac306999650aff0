"""An optimiser for a run's goal, in the daemon's own terms."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shotloop.daemon.core.enums import Basis
from shotloop.daemon.core.formula import names_in, value_of
from shotloop.daemon.core.goal import RunGoal, without_traces
from shotloop.daemon.core.observation import known
from shotloop.daemon.core.records import Shot
from shotloop.daemon.core.results import Best
from shotloop.optimizer import Best as ModelsBest
from shotloop.optimizer import Optimizer, Proposal, Space

# With any other strategy, such as a scan's, context is only logged.
USE_CONTEXT = ("auto", "hold")


class Learner:
    """Each limit and each objective of a trade-off reaches the optimiser as a reading."""

    def __init__(
        self, goal: RunGoal, space: Space, strategy: str, seed: int, options: dict[str, Any]
    ) -> None:
        goal = goal if strategy in USE_CONTEXT else replace(goal, context=[])
        self._goal, self._first = goal, goal.objectives[0]
        self.context: dict[str, float | None] = dict.fromkeys(goal.context)
        """Its present value."""
        text = self._first.name
        is_formula = names_in(text) != [text] and not goal.trade_off
        # A limit on a trace has only its extremes, which the formula must not take for the trace.
        taken = names_in(text) if is_formula else []
        self._names = {each: f"({each})" if each in taken else each for each in goal.measured}
        self.optimizer = Optimizer(
            space,
            strategy,
            seed,
            options=options,
            objective=self._cost if is_formula else goal.trade_off or None,
            limits=[replace(limit, name=self._names[limit.name]) for limit in goal.all_limits],
            context=goal.context,
            keep_shots=0,  # the journal has them
        )

    def ask(self) -> Proposal:
        return self.optimizer.ask(self.context)

    def learn(self, shot: Shot, proposal: Proposal | None, time: float | None) -> None:
        goal, optimizer = self._goal, self.optimizer
        measures = shot.measures or goal.measures(shot.values, shot.readings)
        numbers = {k: v for k, v in without_traces(shot.readings).items() if type(v) is not str}
        readings = {k: v for k, v in numbers.items() if k not in self._names.values()}
        # An earlier run's shot may lack one.
        readings |= {name: measures[text] for text, name in self._names.items() if text in measures}
        cost, uncertainty = self._turned(shot.cost), known(shot.uncertainty)
        context = goal.context_in(shot.readings)
        if proposal:
            fired = replace(proposal, context=tuple(context.get(k, math.nan) for k in goal.context))
            optimizer.tell(fired, cost, uncertainty, readings=readings, time=time)
        else:
            whole = dict.fromkeys(goal.context) | context
            optimizer.observe(
                shot.values, cost, uncertainty, readings=readings, time=time, context=whole
            )

    def best(self) -> Best | None:
        found = self.optimizer.best(self.context)
        return self._described(found, self._readings(found)) if found else None

    def front(self) -> list[Best]:
        """Its points have only the readings that the run is about, as there are many of them."""
        points = []
        for found in self.optimizer.front() if self._goal.trade_off else ():
            readings = self._readings(found)
            points.append(
                self._described(found, {k: readings[k] for k in self._names if k in readings})
            )
        points = [point for point in points if not point.unmet] or points
        return sorted(points, key=lambda point: point.cost or 0)

    def reading_noise(self) -> dict[str, float]:
        noises = self.optimizer.reading_noise()
        return {text: noises[name] for text, name in self._names.items() if name in noises}

    def _cost(self, readings: Mapping[str, Any]) -> float:
        """Raises ValueError if it needs a trace, and the optimiser then has the cost alone."""
        first = self._first
        return first.value(np.asarray(value_of(first.name, readings, "the objective")).item())

    def _turned(self, cost: float) -> float:
        """The optimiser takes and gives a trade-off's first objective as itself."""
        return self._first.value(cost) if self._goal.trade_off else cost

    def _readings(self, found: ModelsBest) -> dict[str, Any]:
        texts = {name: text for text, name in self._names.items()}
        readings = {name: v for name, v in found.readings.items() if name not in texts}
        readings |= {texts[name]: v for name, v in found.readings.items() if name in texts}
        readings |= {name: value for name, value in self.context.items() if value is not None}
        if self._first.name in readings and math.isfinite(found.cost):
            readings[self._first.name] = self._first.value(self._turned(found.cost))
        return readings

    def _described(self, found: ModelsBest, readings: dict[str, Any]) -> Best:
        figures = known(self._turned(found.cost)), known(found.uncertainty), Basis.MODEL
        return self._goal.best(found.values, *figures, readings, found.confidence)
