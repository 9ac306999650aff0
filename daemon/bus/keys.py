"""The folder of CURVE keys: the daemon's own pair, and the public key of each listed client.

    server.json          the daemon's `public` and `secret` keys
    clients/NAME.pub     one listed client; delete the file to shut that client out

A client's own file holds its `public` and `secret` keys and the `server`'s public key.
"""

import json
import os
import re
from pathlib import Path

import zmq

from shotloop.daemon.core.errors import InputError

_Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_CLIENT_NAME = re.compile(r"\w[\w.-]{0,63}")


def server_keys(folder: Path) -> tuple[bytes, bytes]:
    """The daemon's public and secret keys."""
    path = folder / "server.json"
    try:
        pair = json.loads(path.read_text(encoding="utf-8-sig"))
        if _Z85_KEY.fullmatch(pair["public"]) and _Z85_KEY.fullmatch(pair["secret"]):
            return pair["public"].encode(), pair["secret"].encode()
        reason = "a key is 40 characters of Z85"
    except OSError as error:
        reason = str(error.strerror)
    except (ValueError, KeyError, TypeError):
        reason = 'it is not JSON with "public" and "secret" keys'
    raise InputError(
        f"Cannot read the daemon's keys from {path}: {reason}. "
        f"`shotloop keys {folder} CLIENT` makes the file when there is none."
    )


def is_listed(folder: Path, public: bytes) -> bool:
    """Whether this Z85 key is listed now, so that a change needs no restart."""
    return any(path.read_bytes().strip() == public for path in folder.glob("clients/*.pub"))


def add_client(folder: Path, name: str, key_file: Path) -> None:
    """List a new client and write its own file. The first also makes the daemon's keys."""
    if not _CLIENT_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a client. Use up to 64 letters, digits, '_', '.' and '-'."
        )
    listing = folder / "clients" / f"{name}.pub"
    for path in (listing, key_file):
        if path.exists():
            raise InputError(f"{path} exists. Choose another name, or delete it to make a new key.")
    if not key_file.parent.is_dir():
        raise InputError(f"Cannot write {key_file}: there is no folder {key_file.parent}.")
    # A service's account reads these through the folder's group.
    folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    listing.parent.mkdir(mode=0o750, exist_ok=True)
    if not (folder / "server.json").exists():
        _create(folder / "server.json", json.dumps(_new_pair(), indent=2), 0o600)
    pair = _new_pair() | {"server": server_keys(folder)[0].decode()}
    _create(key_file, json.dumps(pair, indent=2), 0o600)
    _create(listing, pair["public"], 0o644)


def _new_pair() -> dict[str, str]:
    public, secret = zmq.curve_keypair()
    return {"public": public.decode(), "secret": secret.decode()}


def _create(path: Path, text: str, mode: int) -> None:
    """The file has its permissions from its first moment, and never replaces another."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
        file.write(text + "\n")
