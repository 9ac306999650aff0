"""From what a shot gave to its cost. These functions change nothing and call no user's code."""

import math
import numbers
import reprlib
from typing import Any

from shotloop.daemon.config.experiment import ObjectiveSpec
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.records import ShotResult
from shotloop.daemon.objective.outcome import Outcome, storable

# Beyond this a cost stands for infinity, and its square would overflow.
LARGEST_COST = 1e150


def evaluate(outcome: Outcome, objective: ObjectiveSpec) -> ShotResult:
    """The cost is the objective's reading if it names one, or else the cost that was given.

    Raises ValueError if there is no cost that makes sense.
    """
    if outcome.bad or outcome.retake:
        return result_of(outcome, ShotStatus.BAD)
    stated = math.nan if outcome.uncertainty is None else outcome.uncertainty
    if (uncertainty := _number("the uncertainty", stated)) < 0:
        raise ValueError(f"the uncertainty cannot be negative, as {uncertainty} is")
    if not abs(cost := _cost(outcome, objective)) < LARGEST_COST:
        return result_of(outcome, ShotStatus.BAD)
    return result_of(outcome, ShotStatus.OK, cost, uncertainty)


def result_of(
    outcome: Outcome, status: ShotStatus, cost: float = math.nan, uncertainty: float = math.nan
) -> ShotResult:
    readings, problems = storable(outcome.readings)
    uncertainty = uncertainty if math.isfinite(uncertainty) else math.nan
    return ShotResult(status, cost, uncertainty, outcome.note, readings, problems)


def _cost(outcome: Outcome, objective: ObjectiveSpec) -> float:
    readings = outcome.readings
    if (name := objective.reading) and name in readings:
        value = _number(f"the reading {name!r}", readings[name])
        return -value if objective.maximize else value
    if outcome.cost is not None:
        return _number("the cost", outcome.cost)
    if name:
        raise ValueError(f"the objective {name!r} is not a reading; {suggest(name, readings)}")
    raise ValueError("the shot gave no cost; give one, or mark the shot as bad")


def _number(what: str, value: Any) -> float:
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise ValueError(f"{what} should be a number, not {reprlib.repr(value)}")
    return float(value)
