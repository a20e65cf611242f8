r"""Keys and values as one line of text, and back.

Bytes and str are written as they are, with `\xNN` for a byte that would not show, and int and UUID keys as
usual. Tuples and msgpack values are JSON, with objects such as {"$bytes": "00ff"} for what JSON lacks.
"""

import json
import re
from datetime import datetime
from typing import Any
from uuid import UUID

from keyrange import InvalidInputError, Table
from keyrange.jsonform import value_to_json
from keyrange.taggedjson import MALFORMED, from_tagged, to_json
from keyrange.tools.times import parse_moment, show_moment

ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")
# This starts a line's last field if that is the row's expiry. It is marked, since a value in a file may hold tabs.
EXPIRES = "$expires="

# A key, its value, and its own `ttl` if it has one.
Row = tuple[Any, Any, datetime | float | None]


def unescape(text: str) -> bytes:
    raw = text.encode(errors="surrogateescape")
    return ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), raw) if "\\x" in text else raw


def escape(raw: bytes) -> str:
    text = ESCAPE.sub(rb"\\x5cx\1", raw).decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() else "".join(f"\\x{byte:02x}" for byte in c.encode(errors="surrogateescape")) for c in text
    )


def _parse_int(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidInputError(f"{text[:40]!r} is not an int key: write only digits, such as 1200 or -5") from None


def _parse_uuid(text: str) -> UUID:
    try:
        return UUID(text.strip())
    except ValueError:
        raise InvalidInputError(f"{text[:50]!r} is not a UUID key, which has 32 hexadecimal digits") from None


def parse(text: str, kind: str, as_hex: bool) -> Any:
    if kind == "int":
        return _parse_int(text)
    if kind == "uuid":
        return _parse_uuid(text)
    try:
        if kind == "bytes":
            return bytes.fromhex(text) if as_hex else unescape(text)
        if kind == "str":
            return unescape(text).decode()
        value = from_tagged(text)
    except MALFORMED as error:
        expected = {"bytes": "hexadecimal", "str": "UTF-8 text"}.get(kind, 'JSON, such as "text" or [1, "a"]')
        raise InvalidInputError(f"{text[:40]!r} is not {expected}: {error}") from None
    if kind != "tuple":
        return value
    if not isinstance(value, list) or any(isinstance(each, list | dict) for each in value):
        raise InvalidInputError(f'{text[:40]!r} is not a tuple key: write a flat JSON array, such as [1, "a"]')
    return tuple(value)


def show(value: Any, kind: str, as_hex: bool) -> str:
    if kind == "bytes":
        return value.hex() if as_hex else escape(value)
    if kind == "str":
        return escape(value.encode())
    if kind in ("int", "uuid"):
        return str(value)
    text = json.dumps(to_json(value), ensure_ascii=False)
    return text if text.isprintable() else json.dumps(to_json(value))


class Notation:
    """For one table. With `as_hex`, bytes are plain hexadecimal."""

    def __init__(self, table: Table, as_hex: bool) -> None:
        self._table = table
        # Whether a row for a table without a ttl had what looks like an expiry. There it is part of the value.
        self.has_unread_expiry = False
        self._keys, self._values, self._hex = table.key_type, table.value_type, as_hex

    def key(self, text: str) -> Any:
        return parse(text, self._keys, self._hex)

    def value(self, text: str) -> Any:
        return parse(text, self._values, self._hex)

    def row(self, key: str, rest: str, separator: str) -> Row:
        """Reads what `line` has shown, once that is split after the key."""
        # The field may have been padded, quoted or capitalised. As part of the value, it would never take effect.
        if "$" in rest and self._table.ttl is None:
            self.has_unread_expiry |= separator + EXPIRES in rest
        elif "$" in rest and (field := re.search(f'(?i){re.escape(separator)} *"?{re.escape(EXPIRES)}', rest)):
            expiry = parse_moment(rest[field.end() :].rstrip(f'" {separator}'))
            return self.key(key), self.value(rest[: field.start()]), expiry
        return self.key(key), self.value(rest), None

    def bounds(self, start: str | None, stop: str | None, prefix: str | None) -> dict[str, Any]:
        if prefix is not None and self._keys in ("int", "uuid"):
            raise InvalidInputError(f"--prefix does not work on {self._keys} keys; give --start and --stop")
        given = {"start": start, "stop": stop, "prefix": prefix}
        return {name: self.key(text) for name, text in given.items() if text is not None}

    def show_value(self, value: Any) -> str:
        return show(value, self._values, self._hex)

    def line(self, key: Any, value: Any, *, with_expiry: bool) -> str:
        pair = f"{show(key, self._keys, self._hex)}\t{self.show_value(value)}"
        return f"{pair}\t{EXPIRES}{show_moment(self._table.expires(key))}" if with_expiry else pair

    def record(self, key: Any, value: Any, *, with_expiry: bool) -> dict[str, Any]:
        record = {
            "key": show(key, "bytes", self._hex) if self._keys == "bytes" else to_json(key),
            "value": self.show_value(value) if self._values == "bytes" else to_json(value),
        }
        if with_expiry:
            record["expires"] = value_to_json(self._table.expires(key))
        return record
