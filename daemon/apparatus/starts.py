"""Finds where the knobs stand before a run moves them."""

from collections.abc import Mapping
from typing import Any

from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.knobs import Knobs
from shotloop.daemon.apparatus.positions import Positions
from shotloop.daemon.apparatus.stalls import Stall, Stalls
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.core.records import Values


def read_starts(actuators: Actuators) -> tuple[Values, list[str]]:
    """Where each knob with no `start` stands, and which of those are at their safe value."""
    starts, at_safe = {}, []
    for knob, spec in actuators.experiment.parameters.items():
        names = list(actuators.experiment.by_output({knob: None}))
        for name in names:
            if not actuators.readable(name):
                actuators.recall(name, None)
        if names and spec.start is None:
            starts[knob] = read_start(actuators, knob)
            if spec.safe is not None and all(
                actuators.is_at(name, spec.safe, actuators.found[name])
                for name in filter(actuators.readable, names)
            ):
                at_safe.append(knob)
    return starts, at_safe


def read_start(actuators: Actuators, knob: str) -> Any:
    """Raises ValueError if the quantities that it drives do not agree."""
    first, *others = filter(actuators.readable, actuators.experiment.by_output({knob: None}))
    present = actuators.read(first)
    for other in others:
        found = actuators.read(other)
        if not (actuators.is_at(other, present, found) or actuators.is_at(first, found, present)):
            raise ValueError(
                f"{knob} has no one present value: {actuators.references[first]} puts it at "
                f"{present} and {actuators.references[other]} at {found}; give `start`"
            )
    return as_start(actuators, first, present)


def as_start(knobs: Knobs, name: str, present: Any) -> Any:
    """A value read back, as the parameter's own: instruments round, and respell words."""
    spec = knobs.specs[name]
    if spec.choices:
        return next((c for c in spec.choices if knobs.is_at(name, c, present)), present)
    low, high = spec.bounds
    if not low <= present <= high:
        bound = low if present < low else high
        is_near = knobs.agrees(name, bound, present) or knobs.is_at(name, bound, present)
        return bound if is_near else float(present)
    if step := spec.grid:
        return low + step * min(round((present - low) / step), spec.width // step)
    return float(present)


def declare_positions(experiment: Experiment, values: Mapping[str, Any]) -> None:
    """Take a person's word for where knobs stand whose read-back cannot say. Raises InputError."""
    driven = {output.knob for output in experiment.outputs.values()}
    stalls = Stalls(experiment)
    for knob, value in values.items():
        if knob not in driven:
            raise InputError(f"{knob!r} is no knob that sets anything; {suggest(knob, driven)}")
        if type(value) not in (int, float) or not abs(value) < 1e300:
            raise InputError(f"{knob} should be at a number, not at {value!r:.60}")
        references = [spec.to for spec in experiment.parameters[knob].outputs]
        is_read = all(
            experiment.knows(to) and experiment.quantity(to).readable for to in references
        )
        if is_read and not any(map(stalls.get, experiment.by_output({knob: None}))):
            raise InputError(f"{knob} is read back, so it need not be told where it is")
    positions = Positions(experiment)
    for name, value in experiment.by_output(values).items():
        output = experiment.outputs[name]
        positions.put(output.reference, output.to_quantity(value))
        if stall := stalls.get(name):
            stalls.put(name, Stall(value, stall.reads, is_declared=True))
        if Positions(experiment).get(output.reference) is None:
            raise InputError(f"where {output.knob} stands cannot be kept in the folder of locks")
