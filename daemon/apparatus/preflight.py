"""Reads everything that an experiment file names, and moves nothing."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.interlocks import objection
from shotloop.daemon.apparatus.loading import late_mistakes
from shotloop.daemon.apparatus.readings import as_readings
from shotloop.daemon.apparatus.setup import check_ranges
from shotloop.daemon.apparatus.starts import read_start
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import InterlockSpec, ReadingSpec, split_reference
from shotloop.daemon.config.load import ExperimentError
from shotloop.daemon.core.alerts import Command
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.platform import split_command
from shotloop.daemon.objective.outcome import ShotFault
from shotloop.daemon.objective.user_functions import load_function
from shotloop.drivers import Trace


class Check(NamedTuple):
    ok: bool
    key: str
    text: str


def preflight(experiment: Experiment, *, offline: bool = False) -> Iterator[Check]:
    """Raises ExperimentError for a mistake that the drivers show before anything is opened."""
    functions = {"shot.function": experiment.shot.function} | experiment.cost_functions
    for key, function in () if offline else functions.items():
        if function:
            yield _attempt(key, partial(_load, function, experiment))
    commands = {
        "shot.command": experiment.shot.command,
        "daemon.alert": experiment.daemon.alert,
        "daemon.on_end": experiment.daemon.on_end,
    }
    for key, command in () if offline else commands.items():
        if command:
            yield _attempt(key, partial(find_program, command, experiment))
    with closing(InstrumentSet(experiment)) as instruments:
        _load_drivers(instruments)
        if offline:
            return
        actuators, dead = Actuators(instruments), set()
        opened = {
            name: _attempt(f"instruments.{name}", partial(_identify, instruments, name))
            for name in experiment.instruments
        }
        mistakes = late_mistakes(experiment)
        for name, check in opened.items():
            if check.ok and not mistakes:
                check = _attempt(check.key, partial(_fits, instruments, name))
            yield check
            dead |= set() if check.ok else {name}
        yield from (Check(False, key, rule) for key, rule in mistakes)
        if mistakes:
            return
        sources = {f"shot.read.{k}": spec for k, spec in experiment.shot.readings.items()}
        for name, reference in experiment.context_reads.items():
            sources[f"context.{name}"] = ReadingSpec(read=reference)
        knobs, interlocks = actuators.references.items(), experiment.interlocks.items()
        reads = [(f"parameters.{k}", to, partial(_knob, actuators, k)) for k, to in knobs]
        reads += [(key, to.read, partial(_reading, instruments, to)) for key, to in sources.items()]
        for name, spec in interlocks:
            reads.append((f"interlocks.{name}", spec.read, partial(_interlock, instruments, spec)))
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


def find_program(command: Command, experiment: Experiment) -> str:
    program = next(iter(split_command(command)), "")
    if shutil.which(experiment.folder / program if Path(program).name != program else program):
        return f"{program} is found"
    if (experiment.folder / program).is_file():
        advice = "make it executable (chmod +x) and begin its name with ./"
        raise InputError(f"{program} cannot be run; {advice}")
    raise InputError(f"there is no program {program!r} here or on the PATH")


def _load_drivers(instruments: InstrumentSet) -> None:
    experiment, mistakes = instruments.experiment, []
    for name in experiment.instruments:
        try:
            instruments.load(name)
        except JobError as error:
            mistakes.append((f"instruments.{name}", str(error).removeprefix(f"{name}: ")))
    if mistakes := mistakes + late_mistakes(experiment):
        raise ExperimentError(str(experiment.file), mistakes)


def _identify(instruments: InstrumentSet, name: str) -> str:
    instruments.open(name)
    return instruments.drivers[name].identity or "connected"


def _fits(instruments: InstrumentSet, name: str) -> str:
    check_ranges(instruments, name)
    return _identify(instruments, name)


def _reading(instruments: InstrumentSet, spec: ReadingSpec) -> str:
    quantity = instruments.experiment.quantity(spec.read)
    if quantity.armed:
        return "not read, as it needs a trigger"
    value, units = instruments.get(spec.read), spec.units_from(quantity.units)
    if spec.reduce is None:
        return _described(value, units)
    number = f"{as_readings('', spec, value)['']:.9g} {units}".rstrip()
    return f"{number}, the {spec.reduce} of {_described(value, quantity.units)}"


def _described(value: Any, units: str) -> str:
    if isinstance(value, Trace):
        return f"a trace of {len(value)} points"
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of {' × '.join(map(str, value.shape))} {value.dtype}"
    if isinstance(value, list | tuple):
        return f"a list of {len(value)} items"
    return f"{value} {units}".rstrip()


def _knob(actuators: Actuators, name: str) -> str:
    spec, output = actuators.specs[name], actuators.outputs[name]
    if not actuators.readable(name):
        left = actuators.recall(name, None)
        where = "" if left is None else f"; it was left at {left:.9g} {spec.units}".rstrip()
        return f"cannot be read back{where}"
    present, units = actuators.read(name), actuators.experiment.quantity(output.reference).units
    text = f"{actuators.read_back[output.reference]} {units}".rstrip()
    if output.spec.converts:
        text = f"{present:.9g} {spec.units}".rstrip() + f" ({output.reference} reads {text})"
    if spec.safe is not None and actuators.is_at(name, spec.safe, present):
        return f"{text}, its safe value"
    if spec.start is None:
        start = read_start(actuators, output.knob)
        try:
            spec.model_copy(update={"start": start}).build(output.knob)
        except ValueError as error:
            raise ValueError(f"{text} cannot be the start ({error}); give `start`") from None
    return text


def _interlock(instruments: InstrumentSet, spec: InterlockSpec) -> str:
    value = instruments.get(spec.read)
    if why := objection(spec, value, instruments):
        raise ValueError(f"tripped: {why}")
    return f"{value} {instruments.experiment.quantity(spec.read).units}".rstrip()
