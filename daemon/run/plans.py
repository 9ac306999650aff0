"""Turns the experiment file and a `start` command's choices into a new run's first records."""

import secrets
from dataclasses import replace

from shotloop.daemon.bus.messages import Extend, Plan
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.objective import goal_fields
from shotloop.daemon.config.parameters import describe, starting_at
from shotloop.daemon.config.search import NO_SEARCH
from shotloop.daemon.config.units import knob_units, reading_units, with_units
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.records import Header, RunSettings, Values
from shotloop.optimizer import check_strategy


def stage_of(experiment: Experiment, plan: Plan) -> str:
    """The stage that the plan begins at; "" for a file with none. Raises ValueError."""
    names = [stage.label for stage in experiment.stages]
    if plan.stage is None:
        if names and (plan.strategy or plan.options):
            raise ValueError(f"say which stage the strategy is for: {', '.join(names)}")
        return names[0] if names else ""
    if plan.stage not in names:
        hint = suggest(plan.stage, names) if names else "the experiment file has no [[stages]]"
        raise ValueError(f"there is no stage {plan.stage[:100]!r}; {hint}")
    return plan.stage


def first_records(
    experiment: Experiment, plan: Plan, created: float, previous_best: Values
) -> tuple[Header, RunSettings]:
    """Raises ValueError if the plan breaks the file's limits."""
    stage = stage_of(experiment, plan)
    experiment = experiment.at_stage(stage)
    space, optimizer = experiment.space, experiment.optimizer
    starts = previous_best | plan.start
    if problems := space.violations(space.start | starts):
        raise ValueError("; ".join(problems))
    snapped = space.snap(space.start | starts)
    parameters = starting_at(describe(experiment.parameters), {k: snapped[k] for k in starts})

    goal = goal_fields(experiment.objective, experiment.limits, experiment.context)
    strategy = plan.strategy or optimizer.strategy
    options = plan.options or (optimizer.options if strategy == optimizer.strategy else {})
    check_strategy(strategy, options, space, trade_off=bool(goal["trade_off"]))
    stop = plan.model_dump(include={*Extend.model_fields, "at_end"}, exclude_none=True)
    seeds = (plan.seed, optimizer.seed, secrets.randbelow(2**31))
    header = Header(
        name=experiment.name,
        parameters=with_units(parameters, knob_units(experiment)),
        created=created,
        constraints=experiment.constraints,
        experiment=experiment.text,
        seed=next(seed for seed in seeds if seed is not None),
        reading_units=reading_units(experiment),
        simulation=experiment.simulation.model_dump() if experiment.simulation else None,
        stage=stage,
        **goal,
    )
    rules = experiment.stop.model_dump()
    settings = RunSettings(strategy, options, rules, plan.bounds, plan.freeze)
    settings = replace(settings, stop=rules | (NO_SEARCH if settings.holds else {}) | stop)
    settings.narrow(space)
    return header, settings
