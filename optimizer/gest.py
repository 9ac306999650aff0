"""The optimiser as a gest-api generator, for Xopt and others. It needs the extra `gest`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gest_api import Generator
from gest_api.vocs import (
    VOCS,
    BoundsConstraint,
    ContextualVariable,
    ContinuousVariable,
    DiscreteVariable,
    GreaterThanConstraint,
    LessThanConstraint,
    MaximizeObjective,
    MinimizeObjective,
)

from .goal import Limit
from .optimizer import Optimizer
from .records import Best, Proposal
from .space import AnyParameter, Choice, Parameter, is_number

_SENSES = {MinimizeObjective: "minimize", MaximizeObjective: "maximize"}


class ShotloopGenerator(Generator):  # type: ignore[misc]
    """Tunes one objective, or trades off up to four. A variable's `default_value` is its start.

    A result whose objective is missing or NaN is a bad shot. `uncertainty` names an observable
    that holds the first objective's standard deviation. Constraints are limits on readings: no
    point knowingly breaks one, unless `may_cross`.
    """

    returns_id = True

    def __init__(
        self,
        vocs: VOCS,
        strategy: str = "auto",
        seed: int = 0,
        *,
        options: Mapping[str, Any] | None = None,
        uncertainty: str | None = None,
        may_cross: bool = False,
    ) -> None:
        super().__init__(vocs)
        if uncertainty is not None and uncertainty not in vocs.observables:
            raise ValueError(f"uncertainty should name an observable, and {uncertainty!r} is none")
        self.vocs, self._uncertainty = vocs, uncertainty
        variables = vocs.variables.items()
        self._context = {n: v.default_value for n, v in variables if type(v) is ContextualVariable}
        self.optimizer = Optimizer(
            [_parameter(name, each) for name, each in variables if name not in self._context],
            strategy,
            seed,
            options=options,
            context=list(self._context),
            objective={name: _SENSES[type(sense)] for name, sense in vocs.objectives.items()},
            limits=[_limit(name, rule, may_cross) for name, rule in vocs.constraints.items()],
        )
        self._pending: dict[int, Proposal] = {}
        self._issued = 0

    def _validate_vocs(self, vocs: VOCS) -> None:
        senses = vocs.objectives.values()
        if not 1 <= len(senses) <= 4 or any(type(sense) not in _SENSES for sense in senses):
            raise ValueError("shotloop needs one to four objectives, each to minimise or maximise")

    def suggest(
        self, num_points: int | None = None, *, context: Mapping[str, float | None] | None = None
    ) -> list[dict[str, Any]]:
        """The points are for the contextual variables as last ingested, or as given here."""
        constants = {name: constant.value for name, constant in self.vocs.constants.items()}
        points = []
        for _ in range(1 if num_points is None else num_points):
            proposal = self.optimizer.ask(self._context | dict(context or {}))
            self._pending[proposal.number], self._issued = proposal, proposal.number
            points.append({**proposal.values, **constants, "_id": proposal.number})
        return points

    def ingest(self, results: list[dict[str, Any]]) -> None:
        """A point may come back changed, twice, or without its `_id`; what it says is learned."""
        plain = [{key: _plain(value) for key, value in result.items()} for result in results]
        for result in plain:
            number = result.get("_id")
            if is_number(number) and number not in range(1, self._issued + 1):
                raise ValueError(f"_id {number} was not given out by this generator")
        for result in plain:
            values = {name: result[name] for name in self.optimizer.space.names if name in result}
            readings = {name: result.get(name) for name in self.vocs.output_names}
            context = {name: result.get(name) for name in self._context}
            stated = result.get(self._uncertainty) if self._uncertainty else None
            proposal = self._proposal_of(result.get("_id"), values)
            # With context, what counts is the value at the shot, not that at the proposal.
            if proposal and proposal.values == values and not context:
                self.optimizer.tell(proposal, None, stated, readings=readings)
            else:
                self.optimizer.observe(values, None, stated, readings=readings, context=context)
            self._context |= {name: value for name, value in context.items() if is_number(value)}
            if proposal:
                self.optimizer.withdraw(self._pending.pop(proposal.number))

    def best(self) -> Best | None:
        """The model's estimate of the best setting, which the luckiest result is not."""
        return self.optimizer.best(self._context)

    def front(self) -> list[Best]:
        """The settings that no other beats in every objective."""
        return self.optimizer.front(self._context)

    def _proposal_of(self, number: Any, values: dict[str, Any]) -> Proposal | None:
        same = (proposal for proposal in self._pending.values() if proposal.values == values)
        return self._pending.get(number) or next(same, None)


def _parameter(name: str, variable: Any) -> AnyParameter:
    start = variable.default_value
    if isinstance(variable, DiscreteVariable):
        # A set's order changes from one process to the next, and the run must not.
        choices = sorted(map(_plain, variable.values), key=lambda c: (isinstance(c, str), c))
        return Choice(name, choices, start)
    if type(variable) is not ContinuousVariable or isinstance(variable.dtype, tuple):
        raise ValueError(f"{name}: shotloop takes continuous and discrete variables, each a scalar")
    integer = variable.dtype is not None and np.issubdtype(variable.dtype, np.integer)
    low, high = variable.domain
    return Parameter(name, low, high, start, integer=integer)


def _limit(name: str, rule: Any, may_cross: bool) -> Limit:
    if isinstance(rule, LessThanConstraint):
        return Limit(name, max=rule.value, may_cross=may_cross)
    if isinstance(rule, GreaterThanConstraint):
        return Limit(name, min=rule.value, may_cross=may_cross)
    if isinstance(rule, BoundsConstraint):
        return Limit(name, rule.range[0], rule.range[1], may_cross)
    raise ValueError(f"{name}: shotloop takes the constraints LESS_THAN, GREATER_THAN and BOUNDS")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
