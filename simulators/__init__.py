"""Physics models, and SCPI instruments that serve them on real sockets."""

from shotloop.simulators.bench import Bench, Event
from shotloop.simulators.faults import FAULTS, Faults
from shotloop.simulators.loading import SIMULATORS, load_simulator
from shotloop.simulators.simulator import Knob, Simulator

__all__ = [
    "FAULTS",
    "SIMULATORS",
    "Bench",
    "Event",
    "Faults",
    "Knob",
    "Simulator",
    "load_simulator",
]
