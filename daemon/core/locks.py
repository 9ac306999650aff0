"""Keeps two programs from taking the same data folder or instrument."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.platform import is_on_network

# Seconds to wait for a safe ramp that another process has begun.
SAFE_RAMP_PATIENCE = 600.0
# A dying daemon's locks may outlast its pipes by a moment.
DYING = 1.0


class InUse(OSError):
    pass


def require_local(folder: Path) -> None:
    if re.search("[\\ud800-\\udfff]", str(folder.absolute())):
        # The bus and the log name it in UTF-8.
        raise InputError(f"the path {os.fsencode(folder)!r} is not UTF-8; rename that folder")
    if is_on_network(folder):
        raise InputError(
            f"the data folder {folder} is on a network drive, where a crash or a dropped link "
            "could lose shots; set `data` under [daemon] to a folder on this computer, and copy "
            "finished logs to the share"
        )


@contextlib.contextmanager
def lock_data_folder(folder: Path) -> Iterator[None]:
    require_local(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(
        folder / ".lock", f"the data folder {folder}", "give this one another `data` folder"
    ):
        yield


@contextlib.contextmanager
def lock_instruments(addresses: Mapping[str, str], *, to_go_safe: bool = False) -> Iterator[None]:
    """Take the instruments, by name and address. Raises InUse if another program has one.

    One that only makes them safe holds a second lock, at which a newcomer waits for its turn.
    """
    names = {_identity(address): name for name, address in addresses.items()}
    with contextlib.ExitStack() as locks:
        for identity, name in sorted(names.items()):
            path = lock_path(identity)
            what = f"the instrument {name} ({addresses[name]})"
            with contextlib.ExitStack() as turn:
                ramp = _lock(path.with_suffix(".ramp"), what, "wait", SAFE_RAMP_PATIENCE)
                (locks if to_go_safe else turn).enter_context(ramp)
                advice = "use `shotloop abort` to make it safe"
                locks.enter_context(_lock(path, what, advice, DYING if to_go_safe else 0))
        yield


def lock_path(key: str) -> Path:
    """One folder for every account, so that a service and a person at the keyboard meet there."""
    system = Path("/run/lock")
    usable = (system / "shotloop").is_dir() or os.access(system, os.W_OK)
    default = (system if usable else Path(tempfile.gettempdir())) / "shotloop"
    folder = Path(os.environ.get("SHOTLOOP_LOCKS", default)).absolute()
    return folder / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def quantity_path(address: str, quantity: str) -> Path:
    """A file beside the locks for one quantity. Instruments behind one adapter are told apart."""
    parts = [_identity(part) for part in re.split(" via ", address, flags=re.IGNORECASE)]
    return lock_path(" ".join([*parts, quantity])).with_suffix(".position")


def make_shared(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        # Not sticky: Linux would then refuse one account another's lock file.
        folder.chmod(0o777)


@contextlib.contextmanager
def _lock(path: Path, what: str, otherwise: str, patience: float = 0) -> Iterator[None]:
    make_shared(path.parent)
    lock = FileLock(path, mode=0o666)
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        raise InUse(f"another shotloop is using {what}; stop it first, or {otherwise}") from None
    try:
        yield
    finally:
        lock.release()


def _identity(address: str) -> str:
    """One spelling for the usual ways to write an address. Host names are not looked up."""
    # Instruments behind one adapter share its line.
    address = re.split(" via ", address, flags=re.IGNORECASE)[-1].strip()
    if serial := re.fullmatch(r"ASRL(/.+?)(::INSTR)?", address, re.IGNORECASE):
        return os.path.realpath(serial[1])
    address = address.lower().replace("localhost", "127.0.0.1")
    return re.sub(r"(?<=[a-z])0(?=::)|(::inst0)?::instr$", "", address)
