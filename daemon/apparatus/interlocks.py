"""Reads interlocks. It may reconnect to do so, but never sets anything."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from shotloop.daemon.apparatus.faults import InstrumentFault, JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.setup import first_difference, lasting, sensor_settings
from shotloop.daemon.config.instruments import InterlockSpec, split_reference
from shotloop.daemon.core.ipc import Failure

TRIES = 3


def check_interlocks(instruments: InstrumentSet, names: Iterable[str]) -> None:
    """Raise JobError for the first of these that objects, or cannot be read."""
    for name in names:
        spec = instruments.experiment.interlocks[name]
        if why := _read(instruments, spec):
            raise JobError(Failure(spec.action), f"the interlock {name!r} tripped: {why}")


def _read(instruments: InstrumentSet, spec: InterlockSpec) -> str:
    experiment, name = instruments.experiment, split_reference(spec.read)[0]
    # One lost reply should not end a night's work, so reconnect and ask again.
    for _ in range(TRIES):
        try:
            instruments.open(name)
            if name not in instruments.set_up:
                # A sensor that was reset may be measuring something else.
                settings = lasting(experiment, sensor_settings(experiment, name))
                if difference := first_difference(instruments, settings):
                    return f"it cannot be read: {difference}"
            value = instruments.get_unless_busy(spec.read)
            is_busy = value is None and name in instruments.busy
            return "" if is_busy else objection(spec, value, instruments)
        except InstrumentFault as fault:
            why = f"it cannot be read: {fault}"
    return why


def objection(spec: InterlockSpec, value: Any, instruments: InstrumentSet) -> str:
    """Why the value trips the interlock, or nothing if it does not."""
    reads = f"{spec.read} reads {value} {instruments.experiment.quantity(spec.read).units}".rstrip()
    if spec.equals is not None and not instruments.agrees(spec.read, spec.equals, value):
        return f"{reads}, not {spec.equals}"
    if spec.equals is None and not isinstance(value, Real):
        return f"{reads:.200}, which is not a number"
    # Written so that NaN trips.
    if spec.min is not None and not value >= spec.min:
        return f"{reads}, below the minimum of {spec.min:g}"
    if spec.max is not None and not value <= spec.max:
        return f"{reads}, above the maximum of {spec.max:g}"
    return ""
