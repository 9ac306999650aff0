"""Keeps two programs from taking the same data folder or instrument."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from shotloop.daemon.config.experiment import Experiment


class InUse(OSError):
    pass


@contextlib.contextmanager
def lock_data_folder(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(
        folder / ".lock", f"the data folder {folder}", "give this one another `data` folder"
    ):
        yield


@contextlib.contextmanager
def lock_instruments(experiment: Experiment) -> Iterator[None]:
    names = {_identity(spec.address): name for name, spec in experiment.instruments.items()}
    with contextlib.ExitStack() as locks:
        for identity, name in names.items():
            path = _lock_folder() / hashlib.sha256(identity.encode()).hexdigest()[:32]
            what = f"the instrument {name} ({experiment.instruments[name].address})"
            locks.enter_context(_lock(path, what, "use `shotloop abort` to make it safe"))
        yield


@contextlib.contextmanager
def _lock(path: Path, what: str, otherwise: str) -> Iterator[None]:
    lock = FileLock(path, mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InUse(f"another shotloop is using {what}; stop it first, or {otherwise}") from None
    try:
        yield
    finally:
        lock.release()


def _lock_folder() -> Path:
    """One folder for every account, so that a service and a person at the keyboard meet there."""
    system = Path("/run/lock")
    usable = (system / "shotloop").is_dir() or os.access(system, os.W_OK)
    default = (system if usable else Path(tempfile.gettempdir())) / "shotloop"
    folder = Path(os.environ.get("SHOTLOOP_LOCKS", default))
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        # Not sticky: Linux would then refuse one account another's lock file.
        folder.chmod(0o777)
    return folder


def _identity(address: str) -> str:
    """One spelling for the usual ways to write an address. Host names are not looked up."""
    if serial := re.fullmatch(r"ASRL(/.+?)(::INSTR)?", address, re.IGNORECASE):
        return os.path.realpath(serial[1])
    address = address.lower().replace("localhost", "127.0.0.1")
    return re.sub(r"(?<=[a-z])0(?=::)|(::inst0)?::instr$", "", address)
