"""Users' values as they are stored, refusing what does not fit the column's type."""

import operator
import struct
from array import array
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any

from keyrange.checks import encode_id, misfit, not_unicode
from keyrange.encoding.codec import pack_value
from keyrange.encoding.tuples import in_utc
from keyrange.errors import InvalidInputError
from keyrange.geo.geojson import as_geometry, as_point
from keyrange.records.fields import all_finite

EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
POINT = struct.Struct("<dd")


def encode_ids(ids: Iterable[str]) -> list[bytes]:
    if isinstance(ids, str):
        raise TypeError("this takes an iterable of ids, not one id")
    return [encode_id(id) for id in ids]


def store_text(value: Any) -> str:
    if not isinstance(value, str):
        raise misfit(value, "text")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise not_unicode() from None
    return value if type(value) is str else str.__str__(value)


def store_int(value: Any) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "ndim", None):
            raise misfit(value, "an integer")
        value = operator.index(value)
    if not -(1 << 63) <= value < 1 << 63:
        raise misfit(value, "an integer of at most 64 bits")
    return value  # type: ignore[no-any-return]


def store_float(value: Any) -> float:
    if type(value) is not float:
        try:
            if isinstance(value, bool | str | bytes) or not hasattr(value, "__float__"):
                raise TypeError
            value = float(value)
        except (TypeError, ValueError, OverflowError):
            raise misfit(value, "a number") from None
    if not isfinite(value):
        raise misfit(value, "a finite number")
    return value  # type: ignore[no-any-return]


def store_bool(value: Any) -> bool:
    if type(value) is not bool and getattr(value, "dtype", None) != "bool":
        raise misfit(value, "True or False")
    return bool(value)


def store_timestamp(value: Any) -> int:
    if not isinstance(value, datetime):
        raise misfit(value, "a datetime with a time zone")
    return (in_utc(value) - EPOCH) // MICROSECOND


def store_bytes(value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise misfit(value, "bytes")
    return bytes(memoryview(value))


def store_tags(value: Any) -> list[str]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise misfit(value, "a list of texts")
    tags = list(dict.fromkeys(map(store_text, value)))
    return tags if isinstance(value, list | tuple) else sorted(tags)


def _require_json(value: Any) -> None:
    if type(value) is dict:
        for key, item in value.items():
            if type(key) is not str:
                raise misfit(key, "text as the key of a JSON object")
            _require_json(item)
    elif type(value) is list:
        for item in value:
            _require_json(item)
    elif not (value is None or type(value) in (str, int, bool) or (type(value) is float and isfinite(value))):
        raise misfit(value, "something that JSON can hold")


def store_json(value: Any) -> bytes:
    try:
        # First, because it refuses deep nesting and cycles.
        packed = pack_value(value)
    except TypeError:
        raise misfit(value, "dicts, lists, text, numbers, bools and None") from None
    _require_json(value)
    return packed


def store_point(value: Any) -> bytes:
    point = as_point(value)
    return POINT.pack(point.lat, point.lon)


def store_shape(value: Any) -> bytes:
    return pack_value(as_geometry(value))


def store_vector(value: Any, dims: int | None) -> bytes:
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    if isinstance(value, str | bytes | bytearray | dict | set) or not hasattr(value, "__len__") or kind not in "fiu":
        raise misfit(value, f"a list or an array of {dims} numbers")
    shape = getattr(value, "shape", None)
    shape = (len(value),) if shape is None else tuple(shape)
    if shape != (dims,):
        raise InvalidInputError(f"expected {dims} numbers, not {' × '.join(map(str, shape)) or 'one'}")
    try:
        packed = value.tobytes() if getattr(value, "dtype", None) == "<f4" else array("f", value).tobytes()
    except (TypeError, OverflowError):
        raise misfit(value, f"{dims} numbers") from None
    # Another thread may have resized a list since it was measured, and one such record would fail every vector search.
    if len(packed) / 4 != dims:
        raise InvalidInputError(f"expected {dims} numbers, not {len(packed) // 4}")
    if not all_finite(packed):
        raise InvalidInputError("a vector cannot hold NaN, infinity or a number beyond 32-bit floats")
    return bytes(packed)


STORERS: dict[str, Callable[..., Any]] = {
    "text": store_text,
    "int": store_int,
    "float": store_float,
    "bool": store_bool,
    "timestamp": store_timestamp,
    "bytes": store_bytes,
    "tags": store_tags,
    "json": store_json,
    "point": store_point,
    "shape": store_shape,
    "vector": store_vector,
}
