"""A table in a cluster. Keys and values are checked and encoded here, as on a local store."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

from keyrange.cluster.client.remote import Address, not_offered
from keyrange.errors import InvalidInputError
from keyrange.keyfile import Extent
from keyrange.limits import MAX_KEY
from keyrange.meta.rows import Identity
from keyrange.tables.handle import Handle
from keyrange.tables.table import KEYS, MISSING, Pairs, Table

UNLIMITED = 1 << 62


class RemoteTable(Table):
    def __init__(self, tenant: Address, name: bytes, identity: Identity) -> None:
        Handle.__init__(self, None, tenant.prefix + name, 0, identity)
        self._identity, self._address = identity, tenant.of(name, identity.id)

    def _value_or(self, stored: bytes | None, default: Any) -> Any:
        return default if stored is None else self._decoded_value(stored)

    def _rows(self, pairs: Pairs) -> Iterator[list[bytes]]:
        items: Any = pairs.items() if hasattr(pairs, "items") else pairs
        return ([self._encoded_key(key), self._encoded_value(value)] for key, value in items)

    def _range(self, start: Any, stop: Any, prefix: Any) -> tuple[bytes, bytes | None]:
        low, high = self._encoded_bounds(start, stop, prefix)
        if high is not None and len(high) > MAX_KEY:
            # Only the tuple of the largest size itself is below this bound and starts as it does.
            stem = high[:MAX_KEY].rstrip(b"\xff")
            high = stem[:-1] + bytes([stem[-1] + 1])
        return low, high

    def get(self, key: Any, default: Any = None) -> Any:
        return self.get_many([key], default)[0]

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, MISSING)) is MISSING:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        return bool(self._address.read("has_row", self._encoded_key(key)))

    def get_many(self, keys: Iterable[Any], default: Any = None) -> list[Any]:
        if isinstance(keys, str | bytes):
            raise TypeError("get_many takes an iterable of keys, not one key")
        found = self._address.read("get_rows", list(map(self._encoded_key, keys)))
        return [self._value_or(stored, default) for stored in found]

    def scan(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        prefix: Any = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        bounds, most = self._range(start, stop, prefix), UNLIMITED if limit is None else operator.index(limit)
        if most < 0:
            raise InvalidInputError(f"limit must not be negative, and is {limit}")
        rows = self._address.iterate("scan_rows", *bounds, bool(reverse), min(most, UNLIMITED), True)
        return ((self._decoded_key(key), self._decoded_value(value)) for key, value in rows)

    def _scan_parts(self, parts: int, reverse: bool) -> Iterator[Any]:
        if parts == KEYS:
            return map(self._decoded_key, self._address.iterate("scan_rows", b"", None, reverse, None, False))
        return (value for _, value in self.scan(reverse=reverse))

    def __bool__(self) -> bool:
        return bool(list(self._address.iterate("scan_rows", b"", None, False, 1, False)))

    def _measure(self, start: Any, stop: Any, prefix: Any) -> tuple[int, int]:
        rows, size = self._address.read("measure_rows", *self._range(start, stop, prefix))
        return rows, size

    def put(self, key: Any, value: Any) -> None:
        self.put_many([(key, value)])

    def put_many(self, pairs: Pairs) -> None:
        self._address.write("put_rows", items=self._rows(pairs))

    def load(self, pairs: Pairs) -> None:
        self._address.load("load_rows", self._rows(pairs))

    def delete(self, key: Any) -> None:
        self._address.write("delete_row", self._encoded_key(key))

    def _delete_range(self, start: Any, stop: Any, prefix: Any) -> None:
        self._address.write("delete_rows", *self._range(start, stop, prefix))

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        if (value := self._value_or(self._address.write("pop_row", self._encoded_key(key)), default)) is MISSING:
            raise KeyError(key)
        return value

    def popitem(self) -> tuple[Any, Any]:
        if (row := self._address.write("pop_last")) is None:
            raise KeyError("popitem(): the table is empty")
        return self._decoded_key(row[0]), self._decoded_value(row[1])

    def setdefault(self, key: Any, default: Any = None) -> Any:
        # A default that could not be stored is no error while the key has a value.
        if (value := self.get(key, MISSING)) is not MISSING:
            return value
        stored = self._address.write("fill_row", self._encoded_key(key), self._encoded_value(default))
        return self._value_or(stored, default)

    def extents(self) -> list[Extent]:
        raise not_offered("extents")
