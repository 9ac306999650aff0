"""The rules of [[stages]]. Each stage must also pass every rule of a file that has none."""

import math
from collections.abc import Callable, Iterator

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.search import NO_SEARCH
from shotloop.daemon.config.stages import StageSpec
from shotloop.daemon.core.errors import suggest

MAX_SCAN_POINTS = 100_000

Mistake = tuple[str, str]


def check_stages(
    experiment: Experiment, check: Callable[[Experiment], list[Mistake]], *, intact: bool
) -> list[Mistake]:
    """`check` has the rules of a file. Without `intact`, the stages were cut out for a mistake."""
    if not experiment.stages:
        return [each for each in check(experiment) if intact or each[0] != "objective"]
    mistakes: list[Mistake] = []
    for index, stage in enumerate(experiment.stages):
        staged, prefix = experiment.with_stage(stage), f"stages[{index}]"
        own = [(prefix + key, rule) for key, rule in _mistakes_of(stage, index, staged)]
        for key, rule in check(staged):
            if not _is_own(stage, key):
                mistakes.append((key, rule))
            elif key != "optimizer":
                mistakes.append((f"{prefix}.{key}", rule))
            elif not (own and stage.scan):
                mistakes.append((prefix, rule))
        mistakes += own
    return list(dict.fromkeys(mistakes))


def _is_own(stage: StageSpec, key: str) -> bool:
    """Whether the stage gives what the key of the file's is about."""
    if key == "optimizer":
        return bool(stage.strategy or stage.options or stage.scan)
    if key.startswith("objective"):
        return stage.objective is not None
    return any(f"{key}.".startswith(f"limits.{name}.") for name in stage.limits)


def _mistakes_of(stage: StageSpec, index: int, staged: Experiment) -> Iterator[Mistake]:
    given, is_last = stage.model_fields_set, index == len(staged.stages) - 1
    if stage.label in (earlier.label for earlier in staged.stages[:index]):
        yield ".name", f"an earlier stage is called {stage.label!r} too; give each its own name"
    for knob in stage.moving or ():
        if knob not in staged.parameters:
            hint = suggest(knob, staged.parameters)
            yield ".scan" if stage.scan else ".knobs", f"there is no parameter {knob!r}; {hint}"
    if stage.scan:
        for key in sorted(given & {"knobs", "strategy", "options", "warm_start", *NO_SEARCH}):
            yield f".{key}", "cannot be used in a scan"
        yield from _scan_mistakes(stage, staged)
    elif staged.optimizer.strategy == "hold":
        for key in sorted(given & NO_SEARCH.keys()):
            yield f".{key}", "cannot be used in a hold"
        if not (is_last or staged.stop.shots or staged.stop.duration):
            yield "", "would hold for ever, and another stage follows; give it shots or duration"
    elif not (is_last or _has_end(staged)):
        yield "", "would never end, and another stage follows; give it shots or duration"


def _has_end(staged: Experiment) -> bool:
    """Only `auto` can tell that it is settled, and only with one objective."""
    strategy, stop = staged.optimizer.strategy, staged.stop
    settles = stop.when_settled and strategy == "auto" and len(staged.objective.senses) < 2
    return settles or strategy == "grid" or stop.model_copy(update={"when_settled": False}).has_end


def _scan_mistakes(stage: StageSpec, staged: Experiment) -> Iterator[Mistake]:
    sizes = []
    for knob, axis in stage.scan.items():
        if (spec := staged.parameters.get(knob)) is None:
            continue
        if spec.kind == "waveform":
            yield f".scan.{knob}", "a waveform cannot be scanned"
        if spec.choices and axis.model_fields_set:
            yield f".scan.{knob}", "a choice is scanned at all its options; give it as {}"
        sizes.append(len(spec.choices) if spec.choices else axis.points)
    if (points := math.prod(sizes)) > MAX_SCAN_POINTS:
        yield ".scan", f"has {points} points, and may have {MAX_SCAN_POINTS}"
