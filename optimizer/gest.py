"""The optimiser as a gest-api generator, for Xopt and others. It needs the extra `gest`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gest_api import Generator
from gest_api.vocs import (
    VOCS,
    ContinuousVariable,
    DiscreteVariable,
    MaximizeObjective,
    MinimizeObjective,
)

from .optimizer import Best, Optimizer, Proposal
from .space import AnyParameter, Choice, Parameter, is_number


class ShotloopGenerator(Generator):  # type: ignore[misc]
    """Tunes one objective. A variable's `default_value` is its start.

    A result whose objective is missing or NaN is a bad shot. `uncertainty` names an observable
    that holds the objective's standard deviation.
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
    ) -> None:
        super().__init__(vocs)
        if uncertainty is not None and uncertainty not in vocs.observables:
            raise ValueError(f"uncertainty should name an observable, and {uncertainty!r} is none")
        self.vocs, self._uncertainty = vocs, uncertainty
        ((self._objective, sense),) = vocs.objectives.items()
        self.optimizer = Optimizer(
            [_parameter(name, variable) for name, variable in vocs.variables.items()],
            strategy,
            seed,
            maximize=isinstance(sense, MaximizeObjective),
            options=options,
        )
        self._pending: dict[int, Proposal] = {}
        self._issued = 0

    def _validate_vocs(self, vocs: VOCS) -> None:
        senses = list(vocs.objectives.values())
        if len(senses) != 1 or not isinstance(senses[0], MinimizeObjective | MaximizeObjective):
            raise ValueError("shotloop needs exactly one objective, to minimise or maximise")
        if vocs.constraints:
            raise ValueError(
                "shotloop cannot keep constraints on outputs; fold them into the objective"
            )

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        constants = {name: constant.value for name, constant in self.vocs.constants.items()}
        points = []
        for _ in range(1 if num_points is None else num_points):
            proposal = self.optimizer.ask()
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
            values = {name: result[name] for name in self.vocs.variables if name in result}
            stated = result.get(self._uncertainty) if self._uncertainty else None
            proposal = self._proposal_of(result.get("_id"), values)
            if proposal and proposal.values == values:
                self.optimizer.tell(proposal, result.get(self._objective), stated)
            else:
                self.optimizer.observe(values, result.get(self._objective), stated)
            if proposal:
                self.optimizer.withdraw(self._pending.pop(proposal.number))

    def best(self) -> Best | None:
        """The model's estimate of the best setting, which the luckiest result is not."""
        return self.optimizer.best()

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


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
