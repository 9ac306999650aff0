"""The shots of an earlier log, as this run's parameters and objective describe them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.observation import Observation
from shotloop.daemon.core.records import Header, RunSettings, Shot
from shotloop.daemon.formats.columns import same_units
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.objective.evaluate import evaluate
from shotloop.daemon.objective.logged import outcome_of

Parameters = Mapping[str, Mapping[str, Any]]

# The other strategies take earlier shots for their own.
KEEP_RUNS_APART = ("auto", "hold")


def check_warm_start(path: Path, parameters: Parameters, objective: dict[str, str]) -> None:
    """Raise InputError if nothing could be learned from the log."""
    with open_log(path) as log:
        _shared_names(log, parameters)
        _needs_new_costs(log, objective)


def teach(
    log: Path,
    header: Header,
    settings: RunSettings,
    learn: Callable[[Observation], None],
    new_run: Callable[[], None],
) -> list[str]:
    """Give the run whose log this is its earlier runs, oldest first. Returns notices."""
    notices = []
    for path in map(Path, settings.warm_start):
        try:
            observations, account = earlier_observations(path, header)
        except InputError as error:
            observations, account = [], f"no warm start: {error}"
        for observation in observations:
            learn(observation)
        if observations and settings.strategy in KEEP_RUNS_APART:
            new_run()
        notices.append(account)
    return notices


def earlier_observations(path: Path, header: Header) -> tuple[list[Observation], str]:
    """Those that lie within this run's limits, and an account of them for the user.

    A parameter that the log lacks is taken to have stood at its start.
    """
    space, objective = (
        space_from(header.parameters, header.constraints),
        ObjectiveSpec(**header.objective),
    )
    observations = []
    with open_log(path) as log:
        names = _shared_names(log, header.parameters)
        recompute = _needs_new_costs(log, header.objective)
        shots = chain.from_iterable(log.whole_rows()) if recompute else log.rows()
        for shot, informative in zip(shots, log.informative, strict=True):
            values = space.start | {name: shot.values[name] for name in names}
            if informative and not space.violations(values):
                costed = (
                    _with_new_cost(replace(shot, values=values), log, objective)
                    if recompute
                    else shot
                )
                if costed:
                    observations.append(
                        Observation.of(replace(costed, values=space.snap(values)), path.stem)
                    )
        account = [f"learned from {len(observations)} of the {len(log)} shots in {path.name}"]
        if recompute:
            account.append(f"their costs were worked out again from {objective.reading}")
        elif log.header.objective != header.objective:
            account.append("its costs were assumed to be this objective's")
        if assumed := [name for name in header.parameters if name not in names]:
            account.append(f"it lacks {', '.join(assumed)}, assumed to have been at the start")
        if dropped := [name for name in log.header.parameters if name not in names]:
            account.append(f"its {', '.join(dropped)} was dropped")
    return observations, "; ".join(account)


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
    # The arrays have served their purpose, and a log may have more of them than fit in memory.
    small = {name: value for name, value in shot.readings.items() if isinstance(value, float | str)}
    return replace(shot, cost=result.cost, uncertainty=math.nan, readings=small) if is_ok else None
