"""The shots of an earlier log, as this run's parameters and objective describe them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.goal import RunGoal, without_traces
from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.formats.columns import same_units
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.objective.evaluate import evaluate
from shotloop.daemon.objective.logged import outcome_of

Parameters = Mapping[str, Mapping[str, Any]]


def check_warm_start(path: Path, header: Header) -> None:
    """Raise InputError if nothing could be learned from the log."""
    with open_log(path) as log:
        _shared_names(log, header.parameters)
        _needs_new_costs(log, header.objective)


class EarlierRun(NamedTuple):
    name: str
    created: float
    shots: list[Shot]
    account: list[str]
    """For the user: how many shots were taken over, and then any remarks."""


def earlier_run(log: Log, header: Header, rows: range) -> EarlierRun:
    """Those of the rows that lie within this run's limits.

    A parameter that the log lacks is taken to have stood at its start.
    """
    space = space_from(header.parameters, header.constraints)
    objective, goal = ObjectiveSpec(**header.objective), RunGoal.of(header)
    names = _shared_names(log, header.parameters)
    recompute = _needs_new_costs(log, header.objective)
    needs_arrays = any(name in goal.needs and log.readings.is_array(name) for name in log.readings)
    shots: Iterable[Shot]
    if recompute or needs_arrays:
        shots = chain.from_iterable(log.whole_rows(rows.start))
    else:
        shots = log.rows(rows.start, rows.stop)
    kept = []
    for informative, logged in zip(log.informative[rows.start : rows.stop], shots, strict=False):
        values = space.start | {name: logged.values[name] for name in names}
        if not informative or space.violations(values):
            continue
        shot = replace(logged, values=space.snap(values))
        if costed := _with_new_cost(shot, log, objective) if recompute else shot:
            # A log may have more traces than fit in memory.
            measures = goal.measures(shot.values, shot.readings)
            kept.append(replace(costed, readings=without_traces(shot.readings), measures=measures))
    account = [f"learned from {len(kept)} of the {len(log)} shots in {log.path.name}"]
    if recompute:
        account.append(f"their costs were worked out again from {objective.reading}")
    elif log.header.objective != header.objective:
        account.append("its costs were assumed to be this objective's")
    if header.code and log.header.code and header.code[-1].files != log.header.code[-1].files:
        account.append("your code has changed since")
    if assumed := [name for name in header.parameters if name not in names]:
        account.append(f"it lacks {', '.join(assumed)}, assumed to have been at the start")
    if dropped := [name for name in log.header.parameters if name not in names]:
        account.append(f"its {', '.join(dropped)} was dropped")
    return EarlierRun(log.path.stem, log.header.created, kept, account)


def _shared_names(log: Log, parameters: Parameters) -> list[str]:
    old = log.header.parameters
    if not (names := [name for name in parameters if name in old]):
        raise InputError(f"{log.path.name} has none of these parameters, but {', '.join(old)}")
    for name in names:
        then, now = old[name].get("units", ""), parameters[name].get("units", "")
        if not same_units(then, now):
            raise InputError(f"{log.path.name} has {name} in {then}, but this experiment in {now}")
    return names


def _needs_new_costs(log: Log, objective: dict[str, str]) -> bool:
    """Raises InputError if its costs mean something else, and cannot be worked out again."""
    old, needs = log.header.objective, set(ObjectiveSpec(**objective).needs(log.readings))
    if old == objective:
        return False
    measured = {*log.readings, *([] if old else ["cost"])}
    if needs & measured and needs <= {*measured, *log.parameters}:
        return True
    # An imported table, or a lab that tells a bare cost, does not say what the cost was.
    if not old or (log.header.origin and not objective):
        return False
    was, now = (", ".join(f"{k} = {v!r}" for k, v in each.items()) for each in (old, objective))
    raise InputError(
        f"{log.path.name} has the objective {was}, but this experiment "
        f"{now or 'the cost that its shots give'}, which the log's readings do not give; "
        "`shotloop recompute` can apply a cost function to them"
    )


def _with_new_cost(shot: Shot, log: Log, objective: ObjectiveSpec) -> Shot | None:
    """None for a good shot that lacks the reading. A bad one stays bad."""
    if shot.status is not ShotStatus.OK:
        return shot
    try:
        outcome = outcome_of(shot, log.header, objective.needs(shot.readings))
        result = evaluate(outcome, objective, shot.values)
    except ValueError:
        return None
    is_ok = result.status is ShotStatus.OK
    return replace(shot, cost=result.cost, uncertainty=math.nan) if is_ok else None
