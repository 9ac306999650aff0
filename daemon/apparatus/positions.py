"""Remembers where settings that cannot be read back were left, for this process and the next."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from shotloop.daemon.apparatus.hardware_record import write_among_locks
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core.locks import quantity_path
from shotloop.daemon.core.platform import when_free

# The lowest and the highest that it may be at. They differ if a write may not have arrived.
Span = tuple[float, float]


class Positions:
    """By instrument.quantity, in the quantity's units.

    They lie among the instruments' locks, so that every experiment that drives one sees the same.
    No method raises OSError, since going safe must not depend on them.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._addresses = experiment.addresses
        self._known: dict[str, Span] = {}

    def get(self, reference: str) -> Span | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(when_free(self._path(reference).read_bytes), type=Span)
        return self._known.get(reference)

    def put(self, reference: str, *values: float) -> None:
        path = self._path(reference)
        span = self._known[reference] = float(min(values)), float(max(values))
        try:
            write_among_locks(path, span, 0o644)
        except OSError:
            # No record is better than an old one.
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def sending(self, reference: str, value: float) -> Iterator[None]:
        """The record holds true whenever the process dies, and whether or not the write fails."""
        if before := self.get(reference):
            self.put(reference, *before, value)
        yield
        self.put(reference, value)

    def _path(self, reference: str) -> Path:
        instrument, quantity = split_reference(reference)
        return quantity_path(self._addresses[instrument], quantity)
