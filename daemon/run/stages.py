"""How one stage of a campaign leads to the next, and what it may move."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from shotloop.daemon.bus.messages import Extend, Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.enums import EndCause, PauseCause
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.formula import names_in
from shotloop.daemon.core.records import Paused, Values
from shotloop.daemon.run.persistent import NextRun
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.start_check import GONE, signal_is_gone


def lasting_choices(plan: Plan) -> dict[str, Any]:
    """Those of a `start` that hold for every stage, and not only for the first."""
    lasting = {*Extend.model_fields, "seed", "at_end", "bounds", "freeze"}
    return plan.model_dump(include=lasting, exclude_defaults=True)


def steer_later_stages(run: Run, key: str, name: str, value: Any) -> None:
    """A person's `freeze` or `bounds` of a knob hold for the later stages too. None lifts one."""
    if (campaign := run.state.settings.campaign) is None:
        return
    chosen = campaign.plan.get(key, {}) | {name: value}
    chosen = {knob: each for knob, each in chosen.items() if each is not None}
    if chosen != campaign.plan.get(key, {}):
        campaign = replace(campaign, plan=campaign.plan | {key: chosen})
        run.record(replace(run.state.settings, campaign=campaign))


def lasting_pause(run: Run) -> Paused | None:
    """That of a run that ended while paused, which the next must not pass over."""
    pause = run.state.pause
    if pause is None or pause.cause is PauseCause.SILENCE:
        return None
    # The next run would not know what the signal was, and so could not see it come back.
    cause = PauseCause.LOST if pause.cause is PauseCause.COLLAPSE else pause.cause
    return Paused(cause, pause.reason)


def next_stage(run: Run, log: str) -> NextRun | None:
    """What follows a run that is ending, if it is a stage that has ended by its own rules."""
    state, names = run.state, [stage.label for stage in run.experiment.stages]
    campaign, name, ending = state.settings.campaign, state.header.stage, state.ending
    if not (campaign and name in names[:-1] and ending and ending.cause is EndCause.FINISHED):
        return None
    result = run.result
    best, pause = result.best, lasting_pause(run)
    if not pause and signal_is_gone(state.settings, result.confirmation):
        pause = Paused(PauseCause.LOST, f"in the stage {name} {GONE}")
    if unmet := "it has no good shot" if best is None else result.unmet:
        best, pause = None, Paused(PauseCause.FAILURE, f"the stage {name} found nothing: {unmet}")
    start = best.values if best else state.whole_space.start
    plan = campaign.plan | {"stage": names[names.index(name) + 1], "start": start}
    return NextRun(plan, campaign.logs | {name: log}, pause)


def stages_to_learn_from(file: Experiment, name: str, done: Iterable[str]) -> list[str]:
    """Earlier stages with this one's objective, if together they moved all of its knobs.

    Another objective may go with another kind of shot. And shots that say nothing of a knob would
    cut short the opening, which is where a search learns of it.
    """
    if (stage := file.stage(name)) is None or file.at_stage(name).optimizer.strategy == "grid":
        return []
    objective, wanted = file.at_stage(name).objective, set(stage.moving or file.parameters)
    moved = {
        earlier.label: wanted & set(earlier.moving or file.parameters)
        for earlier in filter(None, map(file.stage, done))
        if file.with_stage(earlier).objective == objective
    }
    return [each for each in moved if moved[each]] if set().union(*moved.values()) == wanted else []


def confine(run: Run) -> None:
    """Hold the knobs that are not the stage's, and centre its scan, once the start is known."""
    state, parameters = run.state, run.experiment.parameters
    stage = run.experiment.stage(state.header.stage)
    start: Values = state.space.start
    if stage is None or stage.moving is None:
        return
    frozen = {name: start[name] for name in parameters if name not in stage.moving}
    bounds = dict(state.settings.bounds)
    for name, axis in stage.scan.items():
        if axis.span:
            keys, centre = state.header.parameters[name], start[name]
            low, high = state.settings.bounds.get(name, (keys["min"], keys["max"]))
            bounds[name] = [max(low, centre - axis.span / 2), min(high, centre + axis.span / 2)]
    changes: dict[str, Any] = {"frozen": frozen | state.settings.frozen, "bounds": bounds}
    try:
        replace(state.settings, **changes).narrow(state.whole_space)
    except ValueError as error:
        run.end(EndCause.ABORTED, f"the stage {stage.label} cannot begin: {error}")
        return
    run.emit_event("steered", f"the stage {stage.label} moves {', '.join(stage.moving)}", **changes)
    run.retrain(**changes)


def warn_of_missing_readings(run: Run) -> None:
    """`check` cannot know what the user's code gives, but the first good shot shows it."""
    state, stages = run.state, run.experiment.stages
    known = {*state.reading_names, *state.header.parameters, "cost"}
    later = stages[[stage.label for stage in stages].index(state.header.stage) + 1 :]
    for stage in later:
        own = [text for text, _ in stage.objective.senses] if stage.objective else []
        texts = {*own, *stage.limits} - known
        missing = sorted({name for text in texts for name in names_in(text)} - known)
        if missing:
            message = f"the stage {stage.label} needs {', '.join(missing)}, which this shot lacks"
            run.emit_event("notice", f"{message}; {suggest(missing[0], known)}", alert=True)
