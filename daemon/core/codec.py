"""MessagePack, with arrays, for the journal and our own processes; JSON for everyone else."""

from collections.abc import Callable
from functools import cache
from operator import methodcaller
from typing import Any

import msgspec
import numpy as np

# The extension types: a row of float64, and an array of any type and shape.
_TRACE, _IMAGE = 1, 2


def pack(value: Any) -> bytes:
    return _encoded(value, msgspec.msgpack.encode, _from_numpy)


def as_json(value: Any, *, for_people: bool = False) -> bytes:
    """Strict JSON, in which NaN is null. For people it has a line for each field."""
    text = _encoded(value, msgspec.json.encode, methodcaller("tolist"))
    return msgspec.json.format(text, indent=1) + b"\n" if for_people else text


def _encoded(value: Any, encode: Callable[..., bytes], hook: Callable[[Any], Any]) -> bytes:
    try:
        return encode(value, enc_hook=hook)
    except (UnicodeEncodeError, OverflowError):
        return encode(_packable(plain(value)), enc_hook=hook)


def unpack(data: bytes | memoryview, kind: Any = Any) -> Any:
    """Raises msgspec.DecodeError unless the bytes hold a `kind`."""
    return _decoder(kind).decode(data)


def plain(value: Any) -> Any:
    """Records and messages as dicts and lists."""
    return msgspec.to_builtins(value, builtin_types=(np.ndarray,), enc_hook=_from_numpy)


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
    """Replace what users can give and cannot be encoded: lone surrogates, huge integers."""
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
