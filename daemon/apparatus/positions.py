"""Remembers where settings that cannot be read back were left, for this process and the next."""

import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core.locks import make_shared, quantity_path


class Positions:
    """By instrument.quantity, in the quantity's units.

    They lie among the instruments' locks, so that every experiment that drives one sees the same.
    A value is written before it is sent, so the device is at it, or one step of a ramp short.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._addresses = experiment.addresses
        self._unsaved: dict[str, float] = {}

    def get(self, reference: str) -> float | None:
        if reference in self._unsaved:
            return self._unsaved[reference]
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._path(reference).read_bytes(), type=float)
        return None

    def put(self, reference: str, value: float) -> OSError | None:
        """Returns what kept it from the disk, as going safe must not depend on that."""
        path = self._path(reference)
        try:
            make_shared(path.parent)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(msgspec.json.encode(float(value)))
            Path(draft.name).chmod(0o644)
            Path(draft.name).replace(path)
        except OSError as error:
            self._unsaved[reference] = value
            # No record is better than an old one.
            with suppress(OSError):
                path.unlink()
            return error
        self._unsaved.pop(reference, None)
        return None

    def _path(self, reference: str) -> Path:
        instrument, quantity = split_reference(reference)
        return quantity_path(self._addresses[instrument], quantity)
