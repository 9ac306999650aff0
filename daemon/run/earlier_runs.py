"""What a new run takes over from earlier ones: its start, logs to learn from, a cost to match."""

import glob
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import fingerprint_of
from shotloop.daemon.config.objective import goal_fields
from shotloop.daemon.config.search import RECENT
from shotloop.daemon.core.enums import EndCause
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Header, RunSettings, Values
from shotloop.daemon.core.results import Best
from shotloop.daemon.core.settings import Campaign
from shotloop.daemon.run.front import point_of, tuning_on
from shotloop.daemon.run.persistent import LatestRun, PersistentState, PreviousBest, Tuned
from shotloop.daemon.run.plans import first_records, stage_of
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.stages import lasting_choices, stages_to_learn_from
from shotloop.daemon.run.start_check import AS_GOOD, signal_is_gone
from shotloop.daemon.run.storage import Storage


class Beginning(NamedTuple):
    header: Header
    settings: RunSettings
    account: str
    """Where its start comes from, if not from the file."""


def begin(
    file: Experiment,
    plan: Plan,
    done: Mapping[str, str],
    persistent: PersistentState,
    storage: Storage,
    now: float,
) -> Beginning:
    """`done` are the logs of the campaign's stages so far. Raises ValueError for a bad plan."""
    stage = stage_of(file, plan)
    experiment = file.at_stage(stage)
    previous = persistent.previous if plan.from_previous else None
    best, account = previous.best if previous else {}, ""
    point = None if plan.point is None else _point(file, plan, plan.point, persistent)
    if point and persistent.latest:
        previous, best = PreviousBest(persistent.latest.log, point.values), point.values
    skips_stages = bool(stage) and stage != file.stages[0].label
    if not (previous or done) and (plan.from_best or file.optimizer.from_best or skips_stages):
        best, account = _last_best(experiment, storage)

    history = [each for each in experiment.optimizer.history if _is_pattern(each, file)]
    history = [each if each == RECENT else _whole_pattern(each, file) for each in history]
    paths = named_logs(experiment) + [storage.inside(name) for name in plan.warm_start]
    paths += [storage.inside(previous.log)] if previous else []
    paths += [storage.inside(done[name]) for name in stages_to_learn_from(file, stage, done)]
    header, settings = first_records(file, plan, now, best)
    # Nobody is there to mend a log in mid-campaign, so the trainer will pass it over instead.
    logs = [str(path) if done else storage.warm_start_log(path, header) for path in paths]
    settings = replace(
        settings,
        warm_start=list(dict.fromkeys(logs)),
        history=history,
        last_tuned=_last_tuned(header, persistent, file),
        campaign=Campaign(lasting_choices(plan), dict(done)) if stage else None,
    )
    if point:
        header = tuning_on(header, point)
        settings = replace(settings, last_tuned=None, campaign=None)
    return Beginning(header, settings, account)


def named_logs(experiment: Experiment) -> list[Path]:
    """Those of its `warm_start` that are no pattern, and so must be there."""
    names = experiment.optimizer.history
    return [experiment.path(name) for name in names if not _is_pattern(name, experiment)]


def remember(run: Run, log: str) -> None:
    """What later runs, and a later daemon, need of one that has ended."""
    state, result, persistent = run.state, run.result, run.persistent
    fingerprint = fingerprint_of(state.header.experiment) or ""
    persistent.latest = LatestRun(log, fingerprint, result)
    if result.best and not result.unmet:
        persistent.previous = PreviousBest(log, result.best.values)
    if state.position.sent:
        persistent.position = state.position
    if (cost := _cost_to_match(run)) is not None:
        persistent.tuned[_key(state.header)] = Tuned(fingerprint, cost)


def _cost_to_match(run: Run) -> float | None:
    """Only a whole search sets it, or a poor one would excuse every later start."""
    state, result = run.state, run.result
    if state.settings.strategy in ("hold", "grid") or result.reason == AS_GOOD or result.unmet:
        return None
    if not result.best or (cost := result.best.cost) is None:
        return None
    is_new_low = result.confirmation and cost < (state.settings.last_tuned or -math.inf)
    is_sound = _was_whole(run) and not signal_is_gone(state.settings, result.confirmation)
    return cost if is_new_low or is_sound else None


def _was_whole(run: Run) -> bool:
    """Whether it searched as far and as wide as the file asks."""
    state, asked = run.state, run.experiment.stop
    for key in ("shots", "duration", "shots_without_improvement"):
        given, wanted = getattr(state.rules, key), getattr(asked, key)
        if given and asked.has_end and given < (wanted or math.inf):
            return False
    if asked.has_end and state.rules.target_cost != asked.target_cost:
        return False
    stage = run.experiment.stage(state.header.stage)
    moving = set((stage and stage.moving) or state.header.parameters)
    is_narrowed = moving & {*state.settings.frozen, *state.settings.bounds}
    is_finished = state.ending and state.ending.cause is EndCause.FINISHED and not state.pause
    # With no end in the file a person chooses one, and a run too short to confirm is a trial.
    is_over = is_finished if asked.has_end else run.result.confirmation
    return bool(is_over and not is_narrowed)


def _last_tuned(header: Header, persistent: PersistentState, file: Experiment) -> float | None:
    tuned = persistent.tuned.get(_key(header))
    is_like = tuned and tuned.fingerprint == file.fingerprint and not header.trade_off
    return tuned.cost if tuned and is_like else None


def _key(header: Header) -> str:
    return f"{header.name}/{header.stage}"


def _point(file: Experiment, plan: Plan, index: int, persistent: PersistentState) -> Best:
    latest = persistent.latest
    result = latest.result if latest and latest.fingerprint == file.fingerprint else None
    point = point_of(result.front if result else [], index)
    senses = file.at_stage(stage_of(file, plan)).objective.senses
    if len(senses) < 2 or any(text not in point.readings for text, _ in senses[1:]):
        raise ValueError("the front is of another stage; name it as `stage`")
    return point


def _last_best(experiment: Experiment, storage: Storage) -> tuple[Values, str]:
    if (found := storage.last_best(experiment)) is None:
        return {}, "no earlier run has a best setting, so this one starts as the file says"
    space = experiment.space
    goal = RunGoal(**goal_fields(experiment.objective, experiment.limits, experiment.context))
    # A limit may be new, or only this stage's.
    breach = goal.breaches(goal.hard_limits, goal.measures(found.best, found.readings))
    if why := "; ".join(space.violations(space.start | found.best)) or breach:
        return {}, f"this run starts as the file says, since the best of {found.log} cannot: {why}"
    account = f"this run starts at the best setting of {found.log}"
    if lacking := [name for name in experiment.parameters if name not in found.best]:
        account += f", but as the file says for {', '.join(lacking)}, new or in other units"
    return found.best, account


def _is_pattern(text: str, experiment: Experiment) -> bool:
    return (text == RECENT or text != glob.escape(text)) and not experiment.path(text).is_file()


def _whole_pattern(text: str, experiment: Experiment) -> str:
    """The folder's own name is no pattern, whatever it holds."""
    return str(Path(glob.escape(str(experiment.folder))) / Path(text).expanduser())
