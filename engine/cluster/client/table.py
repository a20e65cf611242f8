"""A table in a cluster. Keys and values are checked and encoded here, as on a local store."""

import operator
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from keyrange.checks import negative_limit, one_key_for_many
from keyrange.cluster.client.address import Address, not_offered
from keyrange.cluster.client.remote import RemoteShard
from keyrange.encoding.codec import Codec, as_pairs, successor
from keyrange.keyfile import Extent
from keyrange.layers.scan import ONLY_KEYS
from keyrange.limits import MAX_KEY
from keyrange.meta.rows import Identity
from keyrange.references import Recipe, by_reference
from keyrange.tables.abstract import AbstractTable, Pairs, Ttl
from keyrange.tables.atomic import MISSING, AtomicCall, Role
from keyrange.tables.table import Table

UNLIMITED = 1 << 62


# It has all the public methods of a Table, and programs written for version 0.1.0 may ask whether it is one.
@Table.register
class RemoteTable(AbstractTable):
    def __init__(self, tenant: Address, name: bytes, identity: Identity) -> None:
        self._key, self._identity = tenant.prefix + name, identity
        self._address, self._codec = tenant.of(name, identity.id), Codec(identity.keys, identity.values)

    def _recipe(self) -> Recipe:
        shard, prefix, _, *key = self._address
        return table_from, (shard, prefix, self._key.removeprefix(prefix), self._identity, *key)

    def __reduce__(self) -> Recipe:
        return by_reference(self, RemoteTable._recipe)

    def _ttl_if_given(self, ttl: Ttl) -> list[Ttl]:
        """A write without one has no such argument, and so keeps the first format."""
        return [] if ttl is None else [self._checked(ttl)]

    def _rows(self, pairs: Pairs) -> Iterator[list[bytes]]:
        items = pairs.items() if hasattr(pairs, "items") else as_pairs(pairs)
        return ([self._codec.encode_key(key), self._codec.encode_value(value)] for key, value in items)

    def _range(self, start: Any, stop: Any, prefix: Any) -> tuple[bytes, bytes | None]:
        low, high = self._codec.bounds(start, stop, prefix)
        # The end of a tuple prefix can be a byte longer than any key, and a node takes only bounds that could be keys.
        return low, successor(high[:MAX_KEY]) if high is not None and len(high) > MAX_KEY else high

    def __contains__(self, key: object) -> bool:
        return bool(self._address.read("has_row", self._codec.encode_key(key)))

    def get_many(self, keys: Iterable[Any], default: Any = None) -> list[Any]:
        if isinstance(keys, str | bytes):
            raise one_key_for_many()
        found = self._address.read("get_rows", list(map(self._codec.encode_key, keys)))
        return [default if stored is None else self._codec.decode_value(stored) for stored in found]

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
            raise negative_limit(most)
        rows = self._address.iterate("scan_rows", *bounds, bool(reverse), min(most, UNLIMITED), True)
        return (Role.PAIR.decode(self._codec, row) for row in rows)

    def _scan_only(self, yields: int, reverse: bool) -> Iterator[Any]:
        if yields == ONLY_KEYS:
            return map(self._codec.decode_key, self._address.iterate("scan_rows", b"", None, reverse, None, False))
        return (value for _, value in self.scan(reverse=reverse))

    def __bool__(self) -> bool:
        return bool(list(self._address.iterate("scan_rows", b"", None, False, 1, False)))

    def _count(self, start: Any, stop: Any, prefix: Any) -> int:
        return int(self._address.read("measure_rows", *self._range(start, stop, prefix))[0])

    def put_many(self, pairs: Pairs, ttl: Ttl = None) -> None:
        self._address.write("put_rows", *self._ttl_if_given(ttl), items=self._rows(pairs))

    def _load(self, pairs: Pairs, ttl: Ttl) -> None:
        self._address.load("load_rows", *self._ttl_if_given(ttl), items=self._rows(pairs))

    def delete(self, key: Any) -> None:
        self._address.write("delete_row", self._codec.encode_key(key))

    def delete_many(self, keys: Iterable[Any]) -> None:
        if isinstance(keys, str | bytes):
            raise one_key_for_many("delete_many")
        self._address.write("delete_keys", items=([self._codec.encode_key(key)] for key in keys))

    def expires(self, key: Any) -> datetime | None:
        moment: datetime | None = self._address.read("row_expiry", self._codec.encode_key(key))
        return moment

    def _delete_range(self, start: Any, stop: Any, prefix: Any) -> None:
        self._address.write("delete_rows", *self._range(start, stop, prefix))

    def _atomically(self, call: AtomicCall, *arguments: Any) -> Any:
        sent = (role.encode(self._codec, each) for role, each in zip(call.takes, arguments, strict=True))
        return call.gives.decode(self._codec, self._address.write(call.name, *sent))

    def setdefault(self, key: Any, default: Any = None) -> Any:
        # A default that could not be stored, and so not be sent, is no error while the key has a value.
        value = self.get(key, MISSING)
        return super().setdefault(key, default) if value is MISSING else value

    def extents(self) -> list[Extent]:
        raise not_offered("extents")


def table_from(shard: RemoteShard, prefix: bytes, name: bytes, identity: Identity, *key: Any) -> RemoteTable:
    return RemoteTable(Address(shard, prefix, (), *key), name, identity)
