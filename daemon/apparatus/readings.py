"""Takes the readings and the context that the experiment file declares."""

import math
import reprlib
from typing import Any

from shotloop.daemon.apparatus.faults import InstrumentFault
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.config.instruments import ReadingSpec
from shotloop.drivers import Overload, Trace


def arm_for_readings(instruments: InstrumentSet) -> None:
    for name, quantities in instruments.experiment.shot.quantities_read.items():
        instruments.arm(name, quantities)


def read_into(instruments: InstrumentSet, readings: dict[str, Any]) -> list[InstrumentFault]:
    """One out of range is NaN, and its fault is returned."""
    experiment, overloads = instruments.experiment, list[InstrumentFault]()
    fetched: dict[str, Any] = {}
    for name, spec in experiment.shot.readings.items():
        try:
            value = fetched[spec.read] if spec.read in fetched else instruments.get(spec.read)
        except InstrumentFault as fault:
            if not isinstance(fault.__cause__, Overload):
                raise
            overloads.append(fault)
            readings[name] = math.nan
            continue
        if experiment.quantity(spec.read).kind in ("trace", "array", "any"):
            fetched[spec.read] = value
        readings |= as_readings(name, spec, value)
    return overloads


def read_context(instruments: InstrumentSet) -> dict[str, float]:
    """One that is out of range, or no number, is NaN."""
    context = {}
    for name, reference in instruments.experiment.context_reads.items():
        try:
            context[name] = float(instruments.get(reference))
        except (TypeError, ValueError, InstrumentFault) as error:
            if isinstance(error, InstrumentFault) and not isinstance(error.__cause__, Overload):
                raise
            context[name] = math.nan
    return context


def as_readings(name: str, reading: ReadingSpec, value: Any) -> dict[str, Any]:
    """What was read, reduced as the file says."""
    if reading.reduce is None:
        return {name: value}
    if not isinstance(value, Trace):
        try:
            return {name: Trace(value).reduce(reading.reduce)}
        except (TypeError, ValueError):
            gave = reprlib.repr(value)
            raise ValueError(f"{reading.read} gave {gave}, which has no {reading.reduce}") from None
    window = (reading.window[0], reading.window[1]) if reading.window else None
    return {name: value.reduce(reading.reduce, window), f"{name}.clipped": value.clipped}
