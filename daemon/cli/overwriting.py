"""The checks that keep a command from replacing a file unasked."""

from collections.abc import Mapping
from pathlib import Path

from shotloop.daemon.core.errors import InputError


def refuse_to_replace(path: Path, *, force: bool, source: Path) -> None:
    _refuse_folder(path)
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path} is the file being read; choose another --out")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another --out, or replace it with --force")


def write_files(texts: Mapping[Path, str], *, replace: bool = False) -> None:
    """All of them, or none if one exists."""
    if taken := [path for path in texts if path.exists() and not replace]:
        raise InputError(f"{taken[0]} exists; move it away, or choose another --out")
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def refuse_unless_report(path: Path) -> None:
    """A report can be made again, so only an earlier one may be replaced. Its title tells."""
    _refuse_folder(path)
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(4096)
        if head and not (
            head.startswith(b"<!doctype html>") and b"shotloop report</title>" in head
        ):
            raise InputError(f"{path} exists and is not an earlier report; choose another --out")


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give --out a file's name")
