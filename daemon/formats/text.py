"""Turns the bytes of another program's file into text."""

from pathlib import Path

from ftfy import guess_bytes

from shotloop.daemon.config.load import MAX_FILE_BYTES, read_bytes
from shotloop.daemon.core.errors import InputError


def decode(data: bytes, source: object, encoding: str | None = None) -> tuple[str, str]:
    """The text and its encoding: by default UTF-16 if it is marked, UTF-8, or else Windows-1252."""
    try:
        text, encoding = (data.decode(encoding), encoding) if encoding else guess_bytes(data)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{source} cannot be read as text: {error}") from None
    return text.removeprefix("\ufeff"), encoding.removeprefix("sloppy-")


def read_text(path: Path, most: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, most), path)[0]
