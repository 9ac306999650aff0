"""Long arrays in a `tell`, as bytes in base64: writing and parsing their digits is far slower."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from shotloop.daemon.core.errors import Refused

_Type = Literal[
    "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
]


class _Packed(msgspec.Struct, forbid_unknown_fields=True):
    dtype: _Type
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    base64: bytes
    """Little-endian, with the last axis running fastest."""


def unpacked(readings: dict[str, Any]) -> dict[str, Any]:
    """The readings, with each packed array as an array."""
    return {
        name: _array(name, value) if isinstance(value, dict) and "base64" in value else value
        for name, value in readings.items()
    }


def _array(name: str, value: dict[str, Any]) -> Any:
    try:
        packed = msgspec.convert(value, _Packed)
        dtype = np.dtype(packed.dtype).newbyteorder("<")
        return np.frombuffer(packed.base64, dtype).reshape(packed.shape)
    except ValueError as error:
        raise Refused(
            "bad_argument",
            f"the reading {name[:100]!r} is not a packed array ({error}); give its dtype, such as "
            '"float64", its shape, and its little-endian bytes in base64',
        ) from None
