"""The rules of [objective], [limits] and [context] that need no instrument."""

from collections.abc import Iterator

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.formula import names_in, parse_formula
from shotloop.daemon.core.schema import MAX_NAME
from shotloop.optimizer import Limit

MOST_OBJECTIVES = 4
MOST_LIMITS = 12  # tuning on from a point of a front adds up to three
MOST_CONTEXT = 16


def goal_mistakes(experiment: Experiment) -> Iterator[tuple[str, str]]:
    objective, shot = experiment.objective, experiment.shot
    texts = [text for text, _ in objective.senses]
    if objective.function and texts:
        yield "objective", f"choose one of {objective.senses[0][1]} and function"
    if len(texts) > MOST_OBJECTIVES:
        advice = "put limits on the others"
        yield "objective", f"may have {MOST_OBJECTIVES} objectives, not {len(texts)}; {advice}"
    elif twice := [text for text in texts if texts.count(text) > 1]:
        yield "objective", f"{twice[0]!r} is given twice"
    for key, most in (("limits", MOST_LIMITS), ("context", MOST_CONTEXT)):
        if (count := len(getattr(experiment, key))) > most:
            yield key, f"may have {most} tables, not {count}"
    for text, spec in experiment.limits.items():
        try:
            Limit(text, **spec.model_dump())
        except ValueError as error:
            yield f"limits.{text}", str(error)
    for name, source in experiment.context.items():
        key = f"context.{name}"
        if name in experiment.parameters:
            yield key, "is a parameter's name, but context is what cannot be set"
        elif name in texts:
            yield key, "is an objective too, but context is what no setting changes"
        elif source.read and name in shot.read:
            yield f"{key}.read", f"shot.read has {name} too; keep it only here"
        elif not (source.read or name in shot.read) and _has_only_declared_readings(experiment):
            yield f"{key}.read", "is required: which quantity gives it?"


def check_formula(text: str, experiment: Experiment) -> None:
    """Only instruments' readings are known beforehand. Any name may be one of the others'."""
    shot = experiment.shot
    if text in shot.read:
        return
    if not text.strip():
        raise ValueError("is empty; name a reading, or give a formula of readings")
    if not (names_in(text) or text.isidentifier()):
        raise ValueError(f"{text!r} is a constant; name a reading, in backticks if it is a number")
    if not _has_only_declared_readings(experiment):
        if "/" in text or len(text) > MAX_NAME:
            parse_formula(text)
        return
    known = [*shot.read, *experiment.context, *experiment.parameters]
    for name in parse_formula(text).names if text not in known else ():
        # A trace comes with readings such as NAME.clipped.
        if name not in known and name.rpartition(".")[0] not in known:
            raise ValueError(f"{name!r} is not in shot.read; {suggest(name, known)}")


def _has_only_declared_readings(experiment: Experiment) -> bool:
    shot = experiment.shot
    return shot.kind == "instruments" and bool(shot.read) and not experiment.objective.function
