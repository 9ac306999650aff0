"""Remembers knobs whose read-back did not follow them, for this process and the next.

A read-back that has frozen looks just like an instrument that ignores us, or clamps. So such a
knob is either where it was last sent or where it reads, and a ramp from the wrong one is a jump.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from shotloop.daemon.apparatus.hardware_record import write_among_locks
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core.locks import quantity_path
from shotloop.daemon.core.platform import when_free


class Stall(msgspec.Struct, frozen=True):
    sent: float
    reads: float
    is_declared: bool = False
    """A person has looked, and `sent` goes by their word."""


class Stalls:
    """By output, in the knob's units. They are stored in the quantity's, among the locks.

    No method raises OSError, since going safe must not depend on them.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._outputs, self._addresses = experiment.outputs, experiment.addresses
        self._known: dict[str, Stall] = {}

    def get(self, name: str) -> Stall | None:
        with suppress(OSError, msgspec.DecodeError):
            raw = msgspec.json.decode(when_free(self._path(name).read_bytes), type=Stall)
            sent, reads = map(self._outputs[name].to_knob, (raw.sent, raw.reads))
            self._known[name] = Stall(sent, reads, raw.is_declared)
        return self._known.get(name)

    def put(self, name: str, stall: Stall) -> None:
        self._known[name] = stall
        sent, reads = (float(self._outputs[name].to_quantity(x)) for x in (stall.sent, stall.reads))
        try:
            write_among_locks(self._path(name), Stall(sent, reads, stall.is_declared), 0o644)
        except OSError:
            # No record is better than an old one.
            with suppress(OSError):
                self._path(name).unlink()

    def drop(self, name: str) -> None:
        if self._known.pop(name, None):
            with suppress(OSError):
                self._path(name).unlink()

    def _path(self, name: str) -> Path:
        instrument, quantity = split_reference(self._outputs[name].reference)
        return quantity_path(self._addresses[instrument], quantity).with_suffix(".stall")
