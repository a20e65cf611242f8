"""The rules for arguments that more than one folder of the package takes, and the errors that refuse them."""

import errno
from datetime import timedelta
from math import inf
from typing import Any

from keyrange.errors import InvalidInputError, StorageError
from keyrange.limits import (
    MAX_BATCH,
    MAX_BLOCK_SIZE,
    MAX_ID,
    MAX_KEY,
    MAX_NAME,
    MAX_NESTING,
    MAX_SECONDS,
    MAX_VALUE,
    MIN_BLOCK_SIZE,
)


def encode_name(name: str, kind: str) -> bytes:
    """`kind` says what is named, for the message."""
    if not isinstance(name, str):
        raise TypeError(f"a {kind} name must be str, not {type(name).__name__}")
    try:
        encoded = name.encode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"a {kind} name must be valid Unicode, without lone surrogates") from None
    if not 1 <= len(encoded) <= MAX_NAME:
        raise InvalidInputError(f"a {kind} name must be 1 to {MAX_NAME} bytes of UTF-8, not {len(encoded)}")
    return encoded


def encode_id(id: str) -> bytes:
    if not isinstance(id, str):
        raise TypeError(f"an id must be str, not {type(id).__name__}")
    try:
        encoded = id.encode()
    except UnicodeEncodeError:
        raise not_unicode() from None
    if not 0 < len(encoded) <= MAX_ID:
        raise InvalidInputError(f"an id must be 1 to {MAX_ID} bytes of UTF-8, not {len(encoded)}")
    return encoded


def require_flag(value: object, name: str) -> None:
    if value is not True and value is not False:
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}")


def require_block_size(block_size: int) -> None:
    if not MIN_BLOCK_SIZE <= block_size <= MAX_BLOCK_SIZE:
        raise InvalidInputError(f"block_size must be from {MIN_BLOCK_SIZE} to {MAX_BLOCK_SIZE} bytes, not {block_size}")


def seconds_in(span: float | timedelta, name: str) -> float:
    """For a length of time that must be positive, and may be infinite. `name` is the argument's."""
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {type(span).__name__}")
    if not (0 < seconds <= MAX_SECONDS or seconds == inf):
        raise InvalidInputError(f"{name}: {misfit(span, 'more than 0 seconds and at most 1,000 years, or math.inf')}")
    return float(seconds)


def without_expiry() -> InvalidInputError:
    return InvalidInputError(
        "this table was created without a ttl, so its rows cannot expire; "
        "ttl=math.inf creates one whose rows expire only when told to"
    )


def not_unicode() -> InvalidInputError:
    return InvalidInputError("text must be valid Unicode, without lone surrogates")


def key_too_large(detail: str) -> InvalidInputError:
    return InvalidInputError(f"a key is limited to {MAX_KEY} bytes{detail}")


def value_too_large(size: int | None = None) -> InvalidInputError:
    """`size` is None if packing the value was given up early."""
    detail = "" if size is None else f", and this one has {size} bytes"
    return InvalidInputError(f"a value is limited to {MAX_VALUE >> 20} MiB{detail}")


def row_too_large() -> InvalidInputError:
    return InvalidInputError(f"keys are limited to {MAX_KEY >> 10} KiB and values to {MAX_VALUE >> 20} MiB")


def nested_too_deeply() -> InvalidInputError:
    return InvalidInputError(f"a value may nest lists and dicts {MAX_NESTING} deep at most")


def batch_too_large() -> InvalidInputError:
    return InvalidInputError(f"one batch is limited to {MAX_BATCH >> 20} MiB; split it, or use load()")


def negative_limit(limit: int) -> InvalidInputError:
    return InvalidInputError(f"limit must not be negative, and is {limit}")


def one_key_for_many(method: str = "get_many") -> TypeError:
    """For `get_many("abc")`: a string is an iterable too, and would be taken for one key per character."""
    return TypeError(f"{method} takes an iterable of keys, not one key")


def misfit(value: Any, expected: str) -> InvalidInputError:
    shown = "an integer this large" if isinstance(value, int) and value.bit_length() > 200 else f"{value!r:.60}"
    return InvalidInputError(f"expected {expected}, not {shown}")


def column_error(name: str, problem: object) -> InvalidInputError:
    error = InvalidInputError(f"column {name!r}: {problem}")
    error.column = name
    return error


def from_later_release(what: str) -> StorageError:
    """The error for stored or sent data that this release does not know. A cluster's replica stops at it."""
    return StorageError(errno.ENOTSUP, f"{what} is from a later release; upgrade keyrange")
