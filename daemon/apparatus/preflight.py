"""Reads everything that an experiment file names, and moves nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from shotloop.daemon.apparatus.actuators import Knobs
from shotloop.daemon.apparatus.instruments import InstrumentFault, Rig, objection
from shotloop.daemon.apparatus.user_code import load_function
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import InterlockSpec, split_reference
from shotloop.daemon.objective.outcome import ShotFault


class Check(NamedTuple):
    ok: bool
    key: str
    text: str


def survey(experiment: Experiment) -> Iterator[Check]:
    for table in ("shot", "objective"):
        if function := getattr(experiment, table).function:
            yield _attempt(f"{table}.function", partial(_load, function, experiment))
    with closing(Rig(experiment)) as rig:
        knobs, dead = Knobs(rig), set()
        for name in rig.drivers:
            yield (check := _attempt(f"instruments.{name}", partial(_identify, rig, name)))
            dead |= set() if check.ok else {name}
        reads = [
            *(
                (f"parameters.{k}", to, partial(_knob, knobs, k))
                for k, to in knobs.references.items()
            ),
            *(
                (f"shot.read.{name}", spec.read, partial(_reading, rig, spec.read))
                for name, spec in experiment.shot.readings.items()
            ),
            *(
                (f"interlocks.{name}", spec.read, partial(_interlock, rig, spec))
                for name, spec in experiment.interlocks.items()
            ),
        ]
        for key, reference, read in reads:
            if (instrument := split_reference(reference)[0]) not in dead:
                # A query that got no answer has closed the connection.
                yield _attempt(key, read, first=partial(rig.open, instrument))


def _attempt(key: str, read: Callable[[], str], first: Callable[[], None] = lambda: None) -> Check:
    try:
        first()
        return Check(True, key, read())
    except (InstrumentFault, ShotFault, ValueError) as error:
        return Check(False, key, str(error))


def _load(function: str, experiment: Experiment) -> str:
    load_function(function, experiment.folder)
    return f"{function} loads"


def _identify(rig: Rig, name: str) -> str:
    rig.open(name)
    return rig.drivers[name].identity or "connected"


def _reading(rig: Rig, reference: str) -> str:
    quantity = rig.experiment.quantity(reference)
    if quantity.armed:
        return "not read, as it needs a trigger"
    value = rig.get(reference)
    if quantity.kind == "trace":
        return f"a trace of {len(value.values)} points"
    return f"{value} {quantity.units}".rstrip()


def _knob(knobs: Knobs, name: str) -> str:
    if not knobs.readable(name):
        return "cannot be read back"
    spec, present = knobs.specs[name], knobs.read(name)
    text = f"{present} {knobs.rig.experiment.quantity(knobs.references[name]).units}".rstrip()
    if spec.safe is not None and knobs.is_at(name, spec.safe, present):
        return f"{text}, its safe value"
    if spec.start is None:
        try:
            spec.model_copy(update={"start": knobs.as_start(name, present)}).build(name)
        except ValueError as error:
            raise ValueError(f"{text} cannot be the start ({error}); give `start`") from None
    return text


def _interlock(rig: Rig, spec: InterlockSpec) -> str:
    value = rig.get(spec.read)
    if why := objection(spec, value, rig):
        raise ValueError(f"tripped: {why}")
    return f"{value} {rig.experiment.quantity(spec.read).units}".rstrip()
