"""From what a shot gave to its cost. These functions change nothing and call no user's code."""

import math
import numbers
import reprlib
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np

from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.formula import parse_formula, value_of
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import ShotResult, Values
from shotloop.daemon.objective.outcome import Outcome, storable, unmasked

# Beyond this a cost stands for infinity, and its square would overflow.
LARGEST_COST = 1e150


def evaluate_for(
    goal: RunGoal, outcome: Outcome, values: Values, *, told: bool = True
) -> ShotResult:
    """`evaluate`, and what the limits and a trade-off come to. Raises ValueError likewise.

    Only a cost that was `told` stands in for the objective's reading, and never for a typo of it.
    """
    objective = _spec(**goal.objective)
    stands_in = told and outcome.cost is not None and not _is_misspelt(outcome, objective)
    result = evaluate(outcome, objective, values, cost_stands_in=stands_in)
    if not goal.measured:
        return result
    scope = _scope(outcome, values)
    if result.status is not ShotStatus.OK:
        return replace(result, measures=goal.measures({}, scope))
    if goal.trade_off:
        scope[goal.objectives[0].name] = goal.objectives[0].value(result.cost)
    measures = {text: goal.measure(text, scope) for text in goal.measured}
    for text, found in measures.items():
        # An infinite reading is plainly on one side of its limit.
        size = np.abs(found).max()
        if math.isnan(size) or (text in goal.trade_off and size >= LARGEST_COST):
            why = outcome.note or f"{text} came to {np.min(found)}"
            spoilt = replace(keeping_cost(outcome), note=why)
            return replace(result_of(spoilt, ShotStatus.BAD), measures=measures)
    return replace(result, measures=measures)


@lru_cache(maxsize=16)
def _spec(**table: str) -> ObjectiveSpec:
    return ObjectiveSpec.model_construct(None, **table)


def keeping_cost(outcome: Outcome) -> Outcome:
    """With the cost that it gave as a reading, for a shot whose cost will be another, or none."""
    given = {} if outcome.cost is None else {"cost": outcome.cost}
    return replace(outcome, readings=given | outcome.readings)


def evaluate(
    outcome: Outcome, objective: ObjectiveSpec, values: Values, *, cost_stands_in: bool = True
) -> ShotResult:
    """The cost is the objective's reading or formula, or with none the cost that was given.

    Raises ValueError if there is no cost that makes sense.
    """
    if outcome.bad or outcome.retake:
        return result_of(outcome, ShotStatus.BAD)
    stated = math.nan if outcome.uncertainty is None else outcome.uncertainty
    if (uncertainty := _number("the uncertainty", stated)) < 0:
        raise ValueError(f"the uncertainty cannot be negative, as {uncertainty} is")
    text = objective.reading
    is_part = text not in (None, "cost") and "cost" in objective.needs(outcome.readings)
    outcome = keeping_cost(outcome) if is_part else outcome
    is_alone = outcome.cost is not None and not _has_any_reading(outcome, objective)
    # A cost of NaN marks a bad shot, which need not have the readings.
    if is_alone and (cost_stands_in or not abs(_number("the cost", outcome.cost)) < LARGEST_COST):
        objective, text = _spec(), None
    if not abs(cost := _cost(outcome, objective, values)) < LARGEST_COST:
        why = f"{text or 'the cost'} came to {-cost if objective.maximize else cost}"
        return result_of(replace(outcome, note=outcome.note or why), ShotStatus.BAD)
    if is_part and outcome.cost is not None and uncertainty > 0:
        uncertainty = _propagated(uncertainty, outcome, objective, values)
    return result_of(outcome, ShotStatus.OK, cost, uncertainty)


def _has_any_reading(outcome: Outcome, objective: ObjectiveSpec) -> bool:
    return not {"cost", *outcome.readings}.isdisjoint(objective.needs(outcome.readings))


def _is_misspelt(outcome: Outcome, objective: ObjectiveSpec) -> bool:
    given = [name.lower() for name in outcome.readings]
    missing = set(objective.needs(outcome.readings)) - {"cost", *outcome.readings}
    return any(get_close_matches(name.lower(), given, cutoff=0.8) for name in missing)


def _propagated(error: float, outcome: Outcome, objective: ObjectiveSpec, values: Values) -> float:
    """The uncertainty of a formula of the shot's own cost, by a central difference."""
    given = _number("the cost", outcome.cost)
    low, high = (
        _cost(replace(outcome, readings=outcome.readings | {"cost": cost}), objective, values)
        for cost in (given - error, given + error)
    )
    return abs(high - low) / 2 or math.nan


def result_of(
    outcome: Outcome, status: ShotStatus, cost: float = math.nan, uncertainty: float = math.nan
) -> ShotResult:
    readings, problems = storable(outcome.readings)
    uncertainty = uncertainty if math.isfinite(uncertainty) else math.nan
    return ShotResult(status, cost, uncertainty, outcome.note, readings, problems)


def _cost(outcome: Outcome, objective: ObjectiveSpec, values: Values) -> float:
    readings, text, sign = outcome.readings, objective.reading, -1 if objective.maximize else 1
    if text and text in readings:
        return sign * _number(f"the reading {text!r}", readings[text])
    if text in (None, "cost") and outcome.cost is not None:
        return sign * _number("the cost", outcome.cost)
    if text is None:
        otherwise = "name a reading in [objective]" if readings else "mark the shot as bad"
        raise ValueError(f"the shot gave no cost; give one, or {otherwise}")
    scope = _scope(outcome, values)
    if objective.needs(readings) == [text]:
        return sign * _number(f"the objective {text!r}", value_of(text, scope, "the objective"))
    return sign * parse_formula(text)(scope)


def _scope(outcome: Outcome, values: Values) -> dict[str, Any]:
    known = values | keeping_cost(outcome).readings
    return {name: unmasked(value) for name, value in known.items()}


def _number(what: str, value: Any) -> float:
    if value is None:
        return math.nan  # as JSON writes it
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    elif getattr(value, "shape", None) in ((), (1,)):
        value = unmasked(value).item()
    if not isinstance(value, numbers.Real):
        raise ValueError(f"{what} should be a number, not {reprlib.repr(value)}")
    return float(value)
