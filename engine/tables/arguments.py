"""What `table` and the methods of a table take, beside keys and values."""

import sys
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeVar

from keyrange.checks import seconds_in
from keyrange.errors import InvalidInputError
from keyrange.meta.names import describe
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity

Pairs = Iterable[tuple[Any, Any]] | Mapping[Any, Any]
# How long a row lives, or the moment at which it expires. None leaves it to the table.
Ttl = float | timedelta | datetime | None

if TYPE_CHECKING:
    # Type checkers know these defaults on any version of Python. With them, a bare `Table` is a `Table[Any, Any]`.
    import typing_extensions

    K = typing_extensions.TypeVar("K", default=Any)
    V = typing_extensions.TypeVar("V", default=Any)
else:
    K, V = TypeVar("K"), TypeVar("V")


class Absent(Enum):
    """The type of ABSENT, which stands for no row in `compare_and_set`."""

    ABSENT = "absent"

    def __repr__(self) -> str:
        return "keyrange.ABSENT"


ABSENT: Final = Absent.ABSENT
NAMES: Final = str, type(None)


class Options(NamedTuple):
    """The types and options that `table` is asked for: the fields of Identity, with None for whatever was left out."""

    keys: int | None
    values: int | None
    ttl: float | None
    compress: bool | None

    def identity(self, table_id: int) -> Identity:
        keys, values, ttl, compress = self
        return tuple.__new__(Identity, (table_id, keys or 0, values or 0, ttl, compress is True))

    def require(self, key: bytes, stored: Identity) -> None:
        for name, asked, has in zip(self._fields, self, stored[1:], strict=True):
            if asked is not None and asked != has:
                raise InvalidInputError(f"{describe(key)} has {name}={_shown(name, has)}, not {_shown(name, asked)}")


def _shown(name: str, option: float | None) -> str:
    if name in ("keys", "values"):
        return repr((KEY_TYPES if name == "keys" else VALUE_TYPES)[int(option or 0)])
    return str(option).removesuffix(".0")


def _type_index(asked: object, choices: tuple[str, ...], name: str) -> int | None:
    if asked is None:
        return None
    # uuid is slow to import, and nobody can name its class until it has been.
    if isinstance(asked, type) and asked in (bytes, str, tuple, int, getattr(sys.modules.get("uuid"), "UUID", None)):
        asked = asked.__name__.lower()
    if not isinstance(asked, str):
        raise TypeError(f"{name} must be one of {', '.join(map(repr, choices))}, or that class; not {asked!r:.60}")
    if asked not in choices:
        raise InvalidInputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {asked!r}")
    return choices.index(asked)


def options_of(keys: object, values: object, ttl: float | timedelta | None, compress: bool | None) -> Options:
    if ttl is None and compress is None and isinstance(keys, NAMES) and isinstance(values, NAMES):
        return _types_named(keys, values)
    if compress is not None and not isinstance(compress, bool):
        raise TypeError(f"compress must be True or False, not {type(compress).__name__}")
    seconds = None if ttl is None else seconds_in(ttl, "ttl")
    return Options(_type_index(keys, KEY_TYPES, "keys"), _type_index(values, VALUE_TYPES, "values"), seconds, compress)


@cache
def _types_named(keys: str | None, values: str | None) -> Options:
    """The usual case, which a service that creates many tenants meets for each."""
    return Options(_type_index(keys, KEY_TYPES, "keys"), _type_index(values, VALUE_TYPES, "values"), None, None)
