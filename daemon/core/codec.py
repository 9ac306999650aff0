"""Bytes for the journal and for messages between our own processes: msgpack, with arrays."""

from typing import Any

import msgpack
import numpy as np

_ARRAY = 1


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_pack_other, unicode_errors="replace")
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=lambda _, raw: np.frombuffer(raw, "<f8"))


def _pack_other(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY, value.astype("<f8", copy=False).tobytes())
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):  # too large for 64 bits
        return float(value)
    raise TypeError(f"cannot store a {type(value).__name__}")
