"""A value as the lists, dicts and scalars that a msgpack table holds.

msgspec does the work. It makes text of a UUID, a Decimal, a date, a time, a timedelta and a naive datetime.
"""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from keyrange.encoding.codec import unpack_value
from keyrange.geo.point import Point
from keyrange.typed.fields import FieldProblem, model_fields, parts_of, pydantic_class, step_to

UNSTORABLE = TypeError, ValueError, OverflowError
# msgspec takes no deque, and no subclass of the others, such as numpy's float64.
PLAIN_FORMS: dict[Any, Callable[[Any], Any]] = {deque: list, str: str.__str__, float: float, int: int}


def by_fields(value: Any) -> Any:
    """Stands in for a value that msgspec does not know.

    A model's own serializers are passed over. They are written for replies, so they mask, round and leave things out.
    """
    if isinstance(value, Point):
        return {"lat": value.lat, "lon": value.lon}
    if isinstance(value, pydantic_class("BaseModel")):
        return value.root if value.__pydantic_root_model__ else model_fields(value)
    if any(isinstance(value, pydantic_class(name)) for name in ("SecretStr", "SecretBytes", "Secret")):
        return value.get_secret_value()
    for kind, plain in PLAIN_FORMS.items():
        if isinstance(value, kind):
            return plain(value)
    if "pydantic" in sys.modules:
        # It knows URLs, paths, addresses and more, and raises a ValueError for the rest.
        with suppress(ValueError):
            return sys.modules["pydantic_core"].to_jsonable_python(value)
    raise TypeError(f"{type(value).__name__} cannot be stored")


def by_serializers(value: Any) -> Any:
    """As `by_fields`, for models whose validators take only what their serializers give, as with `pydantic.Json`."""
    if isinstance(value, pydantic_class("BaseModel")):
        return value.model_dump(round_trip=True, by_alias=True, warnings=False)
    return by_fields(value)


def flatten(value: Any, stand_in: Callable[[Any], Any]) -> tuple[bytes, Any]:
    """The value packed, and unpacked from that."""
    try:
        return _flattened(value, stand_in)
    except UNSTORABLE as error:
        raise _located(value, stand_in, error) from None


def _flattened(value: Any, stand_in: Callable[[Any], Any]) -> tuple[bytes, Any]:
    # `msgspec.to_builtins` would leave tuples as they are, which a msgpack table refuses.
    packed = msgspec.msgpack.encode(value, enc_hook=stand_in)
    return packed, unpack_value(packed)


def _located(value: Any, stand_in: Callable[[Any], Any], error: Exception) -> FieldProblem:
    """msgspec does not say where it failed, so this looks for the innermost part that fails by itself."""
    path, seen = "", set()
    while id(value) not in seen:
        seen.add(id(value))
        for name, part in (parts_of(value) or {}).items():
            try:
                _flattened(part, stand_in)
            except (*UNSTORABLE, RecursionError):
                value, path = part, path + step_to(name)
                break
    return FieldProblem(str(error), path)
