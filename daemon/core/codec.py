"""MessagePack for the journal and for messages between our own processes, with arrays."""

from functools import cache
from typing import Any

import msgspec
import numpy as np

# The extension types: a row of float64, and an array of any type and shape.
_TRACE, _IMAGE = 1, 2


def pack(value: Any) -> bytes:
    try:
        return msgspec.msgpack.encode(value, enc_hook=_from_numpy)
    except (UnicodeEncodeError, OverflowError):
        return msgspec.msgpack.encode(_packable(plain(value)), enc_hook=_from_numpy)


def unpack(data: bytes | memoryview, kind: Any = Any) -> Any:
    """Raises msgspec.DecodeError unless the bytes hold a `kind`."""
    return _decoder(kind).decode(data)


def plain(value: Any) -> Any:
    """Records and messages as dicts and lists."""
    return msgspec.to_builtins(value, builtin_types=(np.ndarray,), enc_hook=_from_numpy)


def as_json(value: Any) -> bytes:
    """For a file that people may read."""
    return msgspec.json.format(msgspec.json.encode(plain(value)), indent=1) + b"\n"


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, ext_hook=_to_numpy)


def _to_numpy(code: int, raw: memoryview) -> Any:
    if code == _TRACE:
        return np.frombuffer(raw, "<f8")
    dtype, shape, data = msgspec.msgpack.decode(raw, type=tuple[str, list[int], memoryview])
    return np.frombuffer(data, dtype).reshape(shape)


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim > 1:
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return msgspec.msgpack.Ext(_IMAGE, pack((value.dtype.str, value.shape, data)))
    if isinstance(value, np.ndarray):
        return msgspec.msgpack.Ext(_TRACE, np.ascontiguousarray(value, "<f8").data.cast("B"))
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"cannot store a {type(value).__name__}")


def _packable(value: Any) -> Any:
    """Replace what users can give and MessagePack cannot hold: lone surrogates, huge integers."""
    match value:
        case dict():
            return {_packable(key): _packable(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_packable, value))
        case str():
            return value.encode(errors="replace").decode()
        case int() if value.bit_length() > 63:
            return float(value)
    return value
