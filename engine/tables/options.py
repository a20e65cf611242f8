"""The types and options that `table` is asked for: checking them, and holding an existing table to them."""

import sys
from datetime import timedelta
from typing import NamedTuple

from keyrange.checks import seconds_in
from keyrange.errors import InvalidInputError
from keyrange.meta.names import describe
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity


class Options(NamedTuple):
    """As the fields of Identity, with None for whatever was left out."""

    keys: int | None
    values: int | None
    ttl: float | None
    compress: bool | None

    def identity(self, table_id: int) -> Identity:
        return Identity(table_id, self.keys or 0, self.values or 0, self.ttl, bool(self.compress))

    def require(self, key: bytes, stored: Identity) -> None:
        for name, asked, has in zip(self._fields, self, stored[1:], strict=True):
            if asked not in (None, has):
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
    if compress is not None and not isinstance(compress, bool):
        raise TypeError(f"compress must be True or False, not {type(compress).__name__}")
    seconds = None if ttl is None else seconds_in(ttl, "ttl")
    return Options(_type_index(keys, KEY_TYPES, "keys"), _type_index(values, VALUE_TYPES, "values"), seconds, compress)
