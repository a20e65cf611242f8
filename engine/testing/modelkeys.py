"""The order of the model's keys, and the interval that a start, a stop and a prefix stand for."""

from datetime import UTC, datetime, timedelta
from math import inf, nextafter
from typing import Any
from uuid import UUID

from keyrange.errors import InvalidInputError

KEY_TYPES = {"bytes": bytes, "str": str, "tuple": tuple, "int": int, "uuid": UUID}
# In the order in which they sort as elements of a tuple key.
ELEMENT_TYPES = (type(None), bytes, str, int, float, bool, UUID, datetime)
# By type, the last element of that type and the first of the next. Bytes, text and integers have no last.
TYPE_BORDERS: dict[type, tuple[Any, Any]] = {
    type(None): (None, b""),
    float: (inf, False),
    bool: (True, UUID(int=0)),
    UUID: (UUID(int=2**128 - 1), datetime.min.replace(tzinfo=UTC)),
}
LAST_ELEMENT = datetime.max.replace(tzinfo=UTC)


def key_order(key: Any) -> Any:
    """A sort key that orders as a table does: tuple elements by type first, then by value."""
    if isinstance(key, tuple):
        return tuple((ELEMENT_TYPES.index(type(each)), 0 if each is None else each) for each in key)
    return key


def checked_order(kind: str, key: Any) -> Any:
    if not isinstance(key, KEY_TYPES[kind]) or isinstance(key, bool):
        raise TypeError(f"this table's keys are {kind}, not {type(key).__name__}")
    return key_order(key)


def require_bounds(kind: str, start: Any, stop: Any, prefix: Any) -> None:
    if prefix is not None and kind in ("int", "uuid"):
        raise InvalidInputError(f"{kind} keys have no prefix")
    for bound in start, stop, prefix:
        if bound is not None:
            checked_order(kind, bound)


def is_within(order: Any, start: Any, stop: Any, prefix: Any) -> bool:
    """All four are from `key_order`."""
    return (
        (start is None or start <= order)
        and (stop is None or order < stop)
        and (prefix is None or order[: len(prefix)] == prefix)
    )


def interval_of(start: Any, stop: Any, prefix: Any) -> tuple[Any, Any] | None:
    """The same keys as (start, stop), with None for no bound. None if no key could be among them."""
    starts = [each for each in (start, prefix) if each not in (None, b"", "", ())]
    stops = [each for each in (stop, _past(prefix)) if each is not None]
    low, high = max(starts, key=key_order, default=None), min(stops, key=key_order, default=None)
    if high in (b"", "", ()) or (low is not None and high is not None and key_order(high) <= key_order(low)):
        return None
    return low, high


def _past(prefix: Any) -> Any:
    """The least key above all that have the prefix, or None."""
    if not prefix:
        return None
    stem, last = prefix[:-1], prefix[-1]
    if isinstance(prefix, bytes):
        return _past(stem) if last == 0xFF else stem + bytes([last + 1])
    if isinstance(prefix, str):
        # Keys have no surrogates.
        return _past(stem) if last == "\U0010ffff" else stem + ("\ue000" if last == "\ud7ff" else chr(ord(last) + 1))
    return _past(stem) if last == LAST_ELEMENT else (*stem, _element_after(last))


def _element_after(element: Any) -> Any:
    if (border := TYPE_BORDERS.get(type(element))) and element == border[0]:
        return border[1]
    match element:
        case bytes():
            return element + b"\0"
        case str():
            return element + "\0"
        case bool():
            return True
        case int():
            return element + 1
        case float():
            return nextafter(element, inf)
        case UUID():
            return UUID(int=element.int + 1)
        case _:
            return element + timedelta(microseconds=1)
