"""An instrument's `setup` and `safe` settings: applying one, and seeing that they still hold."""

import time
from typing import Any

from shotloop.daemon.apparatus.actuators import POLL, Wait
from shotloop.daemon.apparatus.faults import InstrumentFault
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.tolerances import COARSEST_ROUNDING
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference

Settings = dict[str, Any]  # by instrument.quantity, in order


def setup_of(experiment: Experiment, name: str) -> Settings:
    return {f"{name}.{key}": value for key, value in experiment.instruments[name].setup.items()}


def safe_of(experiment: Experiment, name: str) -> Settings:
    return {f"{name}.{key}": value for key, value in experiment.instruments[name].safe.items()}


def lasting(experiment: Experiment, settings: Settings) -> Settings:
    """Those that neither a later one nor a knob overrules, as a waveform does an amplitude."""
    kept: Settings = {}
    for reference, value in settings.items():
        kept = {k: v for k, v in kept.items() if k not in experiment.overruled_by(reference)}
        kept[reference] = value
    knobs = (output.reference for output in experiment.outputs.values())
    by_knobs = {each for knob in knobs for each in experiment.overruled_by(knob)}
    return {reference: value for reference, value in kept.items() if reference not in by_knobs}


def check_ranges(instruments: InstrumentSet, name: str) -> None:
    """Raise InstrumentFault if the model that is connected lacks a value that the file asks for."""
    experiment, spec = instruments.experiment, instruments.experiment.instruments[name]
    wanted: list[tuple[str, Any]] = [
        (key, value)
        for key, value in (*spec.setup.items(), *spec.safe.items())
        if experiment.quantity(f"{name}.{key}").kind != "action"
    ]
    for output in map(experiment.outputs.__getitem__, experiment.knobs_of[name]):
        quantity, key = experiment.quantity(output.reference), split_reference(output.reference)[1]
        for _, value in experiment.parameters[output.knob].stated_values:
            wanted.append((key, output.as_sent(quantity, value)))
    instruments.call(name, lambda driver: [driver.check(*each) for each in wanted])


def may_switch_on(experiment: Experiment, reference: str) -> bool:
    name, quantity = split_reference(reference)
    is_switch = experiment.quantity(reference).kind in ("switch", "action", "any")
    return is_switch or quantity in experiment.instruments[name].safe


def sensor_settings(experiment: Experiment, name: str) -> Settings:
    """What a sensor needs before its interlock means anything: all `setup` that turns nothing on.

    An instrument that drives a knob or has `safe` settings is no sensor.
    """
    if experiment.instruments[name].safe or experiment.knobs_of[name]:
        return {}
    settings = setup_of(experiment, name).items()
    return {key: value for key, value in settings if not (value and may_switch_on(experiment, key))}


def apply_setting(instruments: InstrumentSet, reference: str, value: Any, wait: Wait) -> Any:
    """Set it, and wait until it reads back so. Returns that reading, if there can be one."""
    instruments.set(reference, value)
    if not instruments.can_read_back(reference):
        return None
    name = split_reference(reference)[0]
    deadline = time.monotonic() + instruments.experiment.instruments[name].timeout
    while not _holds(instruments, reference, value, found := instruments.get(reference)):
        if time.monotonic() > deadline:
            raise InstrumentFault(name, f"{reference} was set to {value} but reads {found}")
        wait(POLL)
    return found


def first_difference(instruments: InstrumentSet, settings: Settings) -> str:
    """The first readable setting that does not hold, in words; or nothing."""
    for reference, value in settings.items():
        if instruments.can_read_back(reference):
            found = instruments.get(reference)
            if not _holds(instruments, reference, value, found):
                return f"{reference} was set to {value} but reads {found}"
    return ""


def _holds(instruments: InstrumentSet, reference: str, wanted: Any, found: Any) -> bool:
    if instruments.agrees(reference, wanted, found):
        return True
    if instruments.experiment.quantity(reference).kind != "number":
        return False
    rounding = min(instruments.resolution(reference), COARSEST_ROUNDING * abs(wanted))
    return bool(abs(found - wanted) <= rounding)
