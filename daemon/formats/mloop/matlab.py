"""Reads and writes the .mat files that M-LOOP exchanges and archives."""

import io
import struct
import zlib
from typing import Any

import numpy as np

from shotloop.daemon.core.errors import InputError

_HEADER_BYTES = 128
_COMPRESSED = 15


def parse_mat(data: bytes, source: str, limit: int) -> dict[str, Any]:
    """The variables as plain data. `limit` is how many bytes they may unpack to."""
    from scipy.io import loadmat

    if data.startswith(b"MATLAB 7.3"):
        raise InputError(f"{source} is a v7.3 file; save it with MATLAB's option '-v7'")
    try:
        _check_unpacked_size(data, limit)
        variables = loadmat(io.BytesIO(data), simplify_cells=True)
    # scipy has no one exception for a damaged file.
    except Exception as error:
        raise InputError(f"{source} is not a whole .mat file: {error}") from None
    return {name: _plain(value) for name, value in variables.items() if not name.startswith("__")}


def format_mat(numbers: list[float]) -> bytes:
    from scipy.io import savemat

    savemat(buffer := io.BytesIO(), {"params": np.array(numbers, dtype=float)})
    return buffer.getvalue()


def _check_unpacked_size(data: bytes, limit: int) -> None:
    order = "<" if data[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    position, unpacked = _HEADER_BYTES, 0
    while data.startswith(b"MATLAB") and position + 8 <= len(data):
        kind, size = struct.unpack_from(f"{order}II", data, position)
        position += 8 + size
        if kind == _COMPRESSED:
            packed = data[position - size : position]
            unpacked += len(zlib.decompressobj().decompress(packed, limit + 1))
        if unpacked > limit:
            raise ValueError(f"it unpacks to more than {limit} bytes")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "UO":
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    # A list of texts is padded with blanks to one length.
    return value.rstrip(" ") if isinstance(value, str) else value
