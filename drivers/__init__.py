"""Instruments: VISA drivers and Python devices. PyVISA itself loads at the first `open()`."""

from shotloop.drivers.driver import Driver
from shotloop.drivers.errors import (
    DriverError,
    InstrumentError,
    Overload,
    TransportError,
    WrongInstrument,
)
from shotloop.drivers.instrument import Instrument
from shotloop.drivers.loading import DRIVERS, load_driver, scpi_driver
from shotloop.drivers.quantity import KINDS, Quantity, channels, setting
from shotloop.drivers.signals import REDUCTIONS, Curve, Trace

__all__ = [
    "DRIVERS",
    "KINDS",
    "REDUCTIONS",
    "Curve",
    "Driver",
    "DriverError",
    "Instrument",
    "InstrumentError",
    "Overload",
    "Quantity",
    "Trace",
    "TransportError",
    "WrongInstrument",
    "channels",
    "load_driver",
    "scpi_driver",
    "setting",
]
