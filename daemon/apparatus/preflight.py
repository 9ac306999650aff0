"""Reads everything that an experiment file names, and moves nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.interlocks import objection
from shotloop.daemon.apparatus.setup import check_ranges
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import InterlockSpec, split_reference
from shotloop.daemon.objective.outcome import ShotFault
from shotloop.daemon.objective.user_functions import load_function


class Check(NamedTuple):
    ok: bool
    key: str
    text: str


def preflight(experiment: Experiment) -> Iterator[Check]:
    for table in ("shot", "objective"):
        if function := getattr(experiment, table).function:
            yield _attempt(f"{table}.function", partial(_load, function, experiment))
    with closing(InstrumentSet(experiment)) as instruments:
        actuators, dead = Actuators(instruments), set()
        for name in instruments.drivers:
            yield (check := _attempt(f"instruments.{name}", partial(_identify, instruments, name)))
            dead |= set() if check.ok else {name}
        reads = [
            *(
                (f"parameters.{k}", to, partial(_knob, actuators, k))
                for k, to in actuators.references.items()
            ),
            *(
                (f"shot.read.{name}", spec.read, partial(_reading, instruments, spec.read))
                for name, spec in experiment.shot.readings.items()
            ),
            *(
                (f"interlocks.{name}", spec.read, partial(_interlock, instruments, spec))
                for name, spec in experiment.interlocks.items()
            ),
        ]
        for key, reference, read in reads:
            if (instrument := split_reference(reference)[0]) not in dead:
                # A query that got no answer has closed the connection.
                yield _attempt(key, read, first=partial(instruments.open, instrument))


def _attempt(key: str, read: Callable[[], str], first: Callable[[], None] = lambda: None) -> Check:
    try:
        first()
        return Check(True, key, read())
    except (JobError, ShotFault, ValueError) as error:
        return Check(False, key, str(error))


def _load(function: str, experiment: Experiment) -> str:
    load_function(function, experiment.folder)
    return f"{function} loads"


def _identify(instruments: InstrumentSet, name: str) -> str:
    instruments.open(name)
    check_ranges(instruments, name)
    return instruments.drivers[name].identity or "connected"


def _reading(instruments: InstrumentSet, reference: str) -> str:
    quantity = instruments.experiment.quantity(reference)
    if quantity.armed:
        return "not read, as it needs a trigger"
    value = instruments.get(reference)
    if quantity.kind == "trace":
        return f"a trace of {len(value.values)} points"
    return f"{value} {quantity.units}".rstrip()


def _knob(actuators: Actuators, name: str) -> str:
    if not actuators.readable(name):
        return "cannot be read back"
    spec, present = actuators.specs[name], actuators.read(name)
    text = f"{present} {actuators.experiment.quantity(actuators.references[name]).units}".rstrip()
    if spec.safe is not None and actuators.is_at(name, spec.safe, present):
        return f"{text}, its safe value"
    if spec.start is None:
        try:
            spec.model_copy(update={"start": actuators.as_start(name, present)}).build(name)
        except ValueError as error:
            raise ValueError(f"{text} cannot be the start ({error}); give `start`") from None
    return text


def _interlock(instruments: InstrumentSet, spec: InterlockSpec) -> str:
    value = instruments.get(spec.read)
    if why := objection(spec, value, instruments):
        raise ValueError(f"tripped: {why}")
    return f"{value} {instruments.experiment.quantity(spec.read).units}".rstrip()
