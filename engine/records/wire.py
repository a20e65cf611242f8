"""The arguments and results of calls as bytes, for a job that runs later or a node that runs them elsewhere."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

import msgpack

from keyrange.errors import InvalidInputError
from keyrange.geo.box import Box
from keyrange.geo.point import Point
from keyrange.records.columns import Column
from keyrange.records.definition import decode_column, encode_column, unknown_in_column

# The msgpack extension codes. Jobs and streams store them, so they can never change.
TUPLE, SET, DATETIME, IDENTIFIER, POINT, BOX, COLUMN, INTEGER = range(1, 9)
# Lets lone surrogates through, so that the code which takes the argument refuses it with its usual error.
TEXT_ERRORS = "surrogatepass"
MAX_EXTENSION_DEPTH = 16
PLAIN_TYPES: tuple[Any, ...] = int, float, bytes, list


class UnknownTermError(InvalidInputError):
    """A call has something that this release has no meaning for: a user's mistake, or a later release's addition."""

    def __init__(self, term: str) -> None:
        super().__init__(f"{term} is unknown")
        self.term = term

    def __reduce__(self) -> tuple[Any, ...]:
        return UnknownTermError, (self.term,)


def _extension(value: Any) -> Any:
    def as_type(code: int, plain: Any) -> Any:
        return msgpack.ExtType(code, _pack(plain))

    if isinstance(value, tuple):
        return as_type(TUPLE, list(value))
    if isinstance(value, set | frozenset):
        return as_type(SET, list(value))
    if isinstance(value, datetime):
        return as_type(DATETIME, value.isoformat())
    if isinstance(value, UUID):
        return as_type(IDENTIFIER, value.bytes)
    if isinstance(value, Point):
        return as_type(POINT, [value.lat, value.lon])
    if isinstance(value, Box):
        return as_type(BOX, [value.south, value.west, value.north, value.east])
    if isinstance(value, Column):
        return as_type(COLUMN, encode_column(value))
    if type(value) is int:
        return as_type(INTEGER, hex(value))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__geo_interface__"):
        return dict(value.__geo_interface__)
    if hasattr(value, "tolist"):
        return value.tolist()
    for plain in PLAIN_TYPES:
        if isinstance(value, plain):
            return plain(value)
    raise InvalidInputError(f"no column or condition takes a {type(value).__name__}")


def _pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_extension, strict_types=True, unicode_errors=TEXT_ERRORS))


def pack(value: Any) -> bytes:
    try:
        return _pack(value)
    except InvalidInputError:
        raise
    except (ValueError, RecursionError):
        raise InvalidInputError("a value is nested too deeply") from None


def _options(depth: int) -> dict[str, Any]:
    def restore(code: int, data: bytes) -> Any:
        # Each level takes much of the C stack.
        if depth == MAX_EXTENSION_DEPTH:
            raise InvalidInputError("a value is nested too deeply")
        if code not in RESTORERS:
            raise UnknownTermError(f"the msgpack extension {code}")
        return RESTORERS[code](unpack(data, depth + 1))

    return {"ext_hook": restore, "strict_map_key": False, "unicode_errors": TEXT_ERRORS}


def unpack(packed: bytes, depth: int = 0) -> Any:
    return msgpack.unpackb(packed, **_options(depth))


def unpack_each(pieces: Iterable[bytes]) -> Iterator[Any]:
    """Yields values that were packed one after another, from pieces that may be cut at any byte."""
    unpacker = msgpack.Unpacker(read_size=4096, max_buffer_size=0, **_options(0))
    for piece in pieces:
        unpacker.feed(piece)
        yield from unpacker


def _column(options: dict[str, Any]) -> Column:
    if (unknown := unknown_in_column(options)) is not None:
        raise UnknownTermError(unknown)
    return decode_column(options)


RESTORERS: dict[int, Any] = {
    TUPLE: tuple,
    SET: set,
    DATETIME: datetime.fromisoformat,
    IDENTIFIER: lambda raw: UUID(bytes=raw),
    POINT: lambda pair: Point(lat=pair[0], lon=pair[1]),
    BOX: lambda edges: Box(south=edges[0], west=edges[1], north=edges[2], east=edges[3]),
    COLUMN: _column,
    INTEGER: lambda digits: int(digits, 16),
}
