"""Putting a file in place so that a power cut leaves the old one or the new, never a mixture."""

import os
from pathlib import Path

from shotloop.daemon.core.platform import sync_folder, when_free


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    sync_folder(path.parent)


def write_durably(path: Path, data: bytes) -> None:
    draft = draft_of(path)
    draft.write_bytes(data)
    sync(draft)
    when_free(draft.replace, path)
    sync_folder(path.parent)
