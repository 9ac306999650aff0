"""What a later process needs to make an experiment's hardware safe, whatever became of the rest."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.locks import lock_path, make_shared
from shotloop.daemon.core.platform import when_free

NEGLECTED_AFTER = 0.9


class _Stored(msgspec.Struct):
    text: str
    folder: bytes
    energised: bool
    left_on: bool = False
    """On purpose, at the best setting. Only `shotloop safe` then makes it safe."""
    watched: bool = False
    """The present daemon has confirmed the safe values, and goes on reading them."""


class HardwareRecord:
    """The experiment file as it was last served, and whether its hardware may have been left on.

    It lies among the instruments' locks, where neither an edit nor a lost data folder reaches it.
    No method raises OSError, since going safe must not depend on it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, file: Path) -> "HardwareRecord":
        return cls(lock_path(f"{platform.account()} {file.resolve()}").with_suffix(".json"))

    @property
    def energised(self) -> bool:
        return bool((stored := self._read()) and stored.energised)

    @property
    def may_be_on(self) -> bool:
        return bool((stored := self._read()) and (stored.energised or stored.left_on))

    @property
    def watched(self) -> bool:
        return bool((stored := self._read()) and stored.watched)

    @property
    def is_neglected(self) -> bool:
        """It is energised, and no process has lately shown with `touch` that it is in charge."""
        with suppress(OSError):
            return self.energised and time.time() - self.path.stat().st_mtime > NEGLECTED_AFTER
        return False

    def touch(self) -> None:
        with suppress(OSError):
            os.utime(self.path)

    def is_of(self, experiment: Experiment) -> bool:
        return bool((stored := self._read()) and stored.text == experiment.text)

    def experiment(self) -> Experiment | None:
        """Raises InputError if its drivers can no longer be loaded."""
        if (stored := self._read()) is None:
            return None
        folder, source = Path(os.fsdecode(stored.folder)), "the experiment file as last served"
        return parse_experiment(stored.text, folder, source, hardware_only=True)

    def store(self, experiment: Experiment) -> None:
        """For a daemon that is starting."""
        if self.watched or not self.is_of(experiment):
            self._write(_Stored(experiment.text, os.fsencode(experiment.folder), self.energised))

    def mark(self, *, energised: bool, left_on: bool = False, watched: bool = False) -> None:
        if stored := self._read():
            marked = _Stored(stored.text, stored.folder, energised, left_on, watched)
            if marked != stored:
                self._write(marked)

    def _read(self) -> _Stored | None:
        with suppress(OSError, msgspec.DecodeError), when_free(self.path.open, "rb") as file:
            # Every account can write in that folder, and an experiment file names code to run.
            if os.fstat(file.fileno()).st_uid == platform.account():
                return msgspec.json.decode(file.read(), type=_Stored)
        return None

    def _write(self, stored: _Stored) -> None:
        with suppress(OSError):
            write_among_locks(self.path, stored, 0o600)


def write_among_locks(path: Path, data: object, mode: int) -> None:
    """As JSON, whole or not at all. The draft has a name of its own, as the folder is shared."""
    make_shared(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(msgspec.json.encode(data))
    Path(draft.name).chmod(mode)
    when_free(Path(draft.name).replace, path)
