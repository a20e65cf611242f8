"""Turning the bound of a deleted interval back into a key that marks the same place.

A bound that was given as a key is one. The end of a prefix is no key, but there is a least key above it.
"""

from datetime import UTC, datetime, timedelta
from math import inf, nextafter
from typing import Any

from keyrange.encoding.codec import Codec
from keyrange.encoding.tuples import uuid_class
from keyrange.errors import CorruptionError
from keyrange.meta.rows import KEY_TYPES

FIRST_SURROGATE, PAST_SURROGATES, LAST_CHARACTER = 0xD800, 0xE000, "\U0010ffff"


def key_at(kind: int, bound: bytes) -> Any:
    """The least key that is not below `bound`, which is not empty; None if all are."""
    codec = Codec(kind, 0)
    if KEY_TYPES[kind] == "str":
        try:
            return bound.decode()
        except UnicodeDecodeError:
            return _past_text((bound[:-1] + bytes([bound[-1] - 1])).decode())
    if KEY_TYPES[kind] != "tuple":
        return codec.decode_key(bound)
    try:
        return codec.decode_key(bound)
    except CorruptionError:
        return _past_tuple(codec.decode_key(bound[:-1]))


def _past_text(prefix: str) -> str | None:
    if not (stem := prefix.rstrip(LAST_CHARACTER)):
        return None
    following = ord(stem[-1]) + 1
    return stem[:-1] + chr(PAST_SURROGATES if following == FIRST_SURROGATE else following)


def _past_tuple(prefix: tuple[Any, ...]) -> tuple[Any, ...] | None:
    if not prefix:
        return None
    following = _next_element(prefix[-1])
    return _past_tuple(prefix[:-1]) if following is None else (*prefix[:-1], following)


def _next_element(element: Any) -> Any:
    """In the order of the elements of tuple keys; None after the last."""
    if element is None:
        return b""
    if isinstance(element, bytes):
        return element + b"\0"
    if isinstance(element, str):
        return element + "\0"
    if isinstance(element, bool):
        return uuid_class()(int=0) if element else True
    if isinstance(element, int):
        return element + 1
    if isinstance(element, float):
        return False if element == inf else nextafter(element, inf)
    if isinstance(element, datetime):
        return None if element == datetime.max.replace(tzinfo=UTC) else element + timedelta(microseconds=1)
    return datetime.min.replace(tzinfo=UTC) if (element.int + 1) >> 128 else uuid_class()(int=element.int + 1)
