"""Turns a simulator's readings into a shot as the log's own experiment would have recorded it."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import ValidationError

from shotloop.daemon.config.instruments import ReadingSpec, split_reference
from shotloop.daemon.config.logged import table_of
from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.config.shot import ShotSpec
from shotloop.daemon.core.errors import BadShot
from shotloop.daemon.core.records import TRACE_PARTS, Shot, ShotResult, Values
from shotloop.daemon.log.reader import Log
from shotloop.daemon.objective.evaluate import evaluate
from shotloop.daemon.objective.outcome import Outcome
from shotloop.drivers import Trace
from shotloop.simulators import Simulator

CostFunction = Callable[[dict[str, Any]], Any]

_COSTS_CHECKED = 5
_UNKNOWN_COST = "the readings differ from the log's, and its cost function was not given"


class Translator:
    """Gives a simulator's readings the log's names, and a cost by the log's objective."""

    def __init__(self, log: Log, simulator: Simulator, cost: CostFunction | None = None) -> None:
        self._log, self._simulator, self._cost = log, simulator, cost
        self._objective = ObjectiveSpec.model_construct(None, **log.header.objective)
        self._logged = set(log.readings)
        self.declared = _declared_readings(log)
        traces = {
            spec.read
            for name, spec in self.declared.items()
            if spec.reduce or f"{name}.start" in self._logged
        }
        self._only_trace = traces.pop() if len(traces) == 1 else None
        self.given: set[str] = set()
        """The log's readings that the simulator has delivered so far."""
        self.knows_cost = False
        """Whether the cost is worked out afresh, and so can be compared."""

    def outcome(self, simulated: Mapping[str, Any], recorded: Shot) -> Outcome:
        """Raises ValueError if the simulator gives nothing that the log could be compared with."""
        outcome = Outcome()
        # A plain function's result comes as the cost, whichever of the allowed forms it has.
        outcome.absorb(simulated["cost"] if simulated.keys() == {"cost"} else simulated)
        if "cost" in self._logged and outcome.cost is not None:
            outcome.readings["cost"] = outcome.cost
        outcome.readings = self._renamed(outcome.readings, recorded)
        self.given |= outcome.readings.keys() & self._logged
        if outcome.bad or outcome.retake:
            outcome.bad, outcome.retake = True, False
            self.knows_cost |= not self._objective.function
            return outcome
        stated = outcome.cost is not None and not self._objective.function
        if self._cost:
            outcome.absorb(_bad_as_none(self._cost, dict(outcome.readings)))
            self.given |= outcome.readings.keys() & self._logged
        elif not (stated or self._has_readings(outcome)):
            if self.given:
                outcome.cost = None
                return outcome
            # With no reading in common, the simulator's own cost is all there is to compare.
            outcome.absorb(self._own_cost(simulated))
        self.knows_cost = True
        return outcome

    def result(self, outcome: Outcome, values: Values) -> ShotResult | None:
        """None if the cost cannot be worked out afresh. Raises ValueError if it makes no sense."""
        has_cost = outcome.cost is not None or self._has_readings(outcome)
        return evaluate(outcome, self._objective, values) if outcome.bad or has_cost else None

    def _has_readings(self, outcome: Outcome) -> bool:
        """Whether it has all that the objective's reading or formula needs."""
        needs = set(self._objective.needs(outcome.readings))
        return bool(needs) and needs <= {*outcome.readings, *self._log.parameters}

    def was_out_of_range(self, recorded: Shot) -> bool:
        """A clipped trace, or an overload's NaN, tells of the instrument and not the physics."""
        readings = recorded.readings
        return any(
            readings.get(f"{name}.clipped") == 1
            or (isinstance(value := readings.get(name), float) and math.isnan(value))
            for name in self.declared
        )

    def borrowed_cost(self, simulated: Mapping[str, Any]) -> dict[str, Any]:
        """Stands in for a cost function that may not be loaded, as fields of a `Shot`."""
        if not self._costs_alike:
            return {"status": "failed", "cost": math.nan, "note": _UNKNOWN_COST}
        cost = self._own_cost(simulated)
        return (
            {"status": "bad", "cost": math.nan} if cost is None else {"status": "ok", "cost": cost}
        )

    def _own_cost(self, simulated: Mapping[str, Any]) -> float | None:
        try:
            return self._simulator.cost(dict(simulated))
        except KeyError:
            raise ValueError(
                f"the simulator gives {', '.join(simulated) or 'nothing'} and no cost, "
                f"but the log has {', '.join(self._log.readings) or 'only costs'}"
            ) from None

    @cached_property
    def _costs_alike(self) -> bool:
        """Whether the simulator's own cost of recorded readings is the recorded cost."""
        for row in np.flatnonzero(np.isfinite(self._log.cost))[:_COSTS_CHECKED].tolist():
            (shot,) = self._log.rows(row, row + 1, traces=True)
            try:
                cost = self._simulator.cost(shot.readings)
            except (LookupError, TypeError, ValueError):
                return False
            if cost is None or not math.isclose(cost, shot.cost, rel_tol=1e-4):
                return False
        return True

    def _renamed(self, simulated: dict[str, Any], recorded: Shot) -> dict[str, Any]:
        """Under the log's names, and reduced as it was. What it did not read is kept too."""
        sources = {name: self._source(name, simulated) for name in self.declared}
        readings = {
            name: value for name, value in simulated.items() if name not in sources.values()
        }
        for name, source in sources.items():
            if source is None:
                continue
            spec, value = self.declared[name], simulated[source]
            if spec.reduce and np.ndim(value):
                axis = self._simulator.time_axes.get(source)
                if axis or not (spec.window or spec.reduce == "integral"):
                    readings[name] = Trace(value, *axis or ()).reduce(spec.reduce, spec.window)
            elif f"{name}.start" in self._logged and np.ndim(value):
                parts: list[Any] = [recorded.readings[f"{name}.{part}"] for part in TRACE_PARTS]
                readings[name] = Trace(value, *parts)
            else:
                readings[name] = value
        return readings

    def _source(self, name: str, simulated: Mapping[str, Any]) -> str | None:
        """The simulator's reading with this name, or the quantity's name, or else the one trace."""
        reference = self.declared[name].read
        for guess in (split_reference(reference)[1], name):
            if guess in simulated:
                return guess
        if reference != self._only_trace:
            return None
        traces = [key for key, value in simulated.items() if np.ndim(value)]
        return traces[0] if len(traces) == 1 else None


def _bad_as_none(function: CostFunction, readings: dict[str, Any]) -> Any:
    try:
        return function(readings)
    except BadShot:
        return None


def _declared_readings(log: Log) -> dict[str, ReadingSpec]:
    try:
        return ShotSpec.model_validate(table_of(log.header, "shot")).readings
    except ValidationError:
        return {}
