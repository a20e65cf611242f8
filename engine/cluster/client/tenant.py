"""A tenant in a cluster."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from keyrange.checks import encode_name
from keyrange.cluster.client.collection import RemoteCollection, RemoteSpread
from keyrange.cluster.client.remote import Address, RemoteShard, not_offered
from keyrange.cluster.client.table import RemoteTable
from keyrange.collections.front import Collection
from keyrange.collections.placement import shard_for
from keyrange.collections.spread import require_spreadable
from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.indexing import changes
from keyrange.meta.names import HIDDEN, tenant_name
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.records.columns import Column
from keyrange.tables.scope import no_such_table, option_index, require_types
from keyrange.tables.table import Table
from keyrange.tenancy.quota import Quota
from keyrange.tenant import Tenant, Usage

# The prefix that a spread collection's parts are under, and by shard their ids and the sequences that made them.
Marker = dict[str, Any]


class RemoteTenant(Tenant):
    """What seems to be missing is looked for again on a replica that has every write."""

    def __init__(self, shards: Sequence[RemoteShard], prefix: bytes) -> None:
        self._shards, self._home = shards, Address(shards[shard_for(prefix[1:], len(shards))], prefix)

    @property
    def name(self) -> str:
        return tenant_name(self._home.prefix)

    def _read_latest(self, operation: str, *arguments: Any) -> Any:
        self._home.shard.catch_up()
        return self._home.read(operation, *arguments)

    def _exists(self) -> bool:
        return bool(self._home.read("exists") or self._read_latest("exists"))

    def table(self, name: str, *, keys: str | None = None, values: str | None = None, create: bool = True) -> Table:
        encoded = encode_name(name, "table")
        types = option_index(keys, KEY_TYPES, "keys") or 0, option_index(values, VALUE_TYPES, "values") or 0
        found = self._home.read("find_table", encoded)
        if found is None:
            found = self._home.write("create_table", encoded, *types) if create else None
        if (found := found or self._read_latest("find_table", encoded)) is None:
            raise no_such_table(self._home.prefix + encoded)
        table = RemoteTable(self._home, encoded, Identity(*found))
        require_types(table, keys, values)
        return table

    def tables(self) -> list[str]:
        return list(self._home.read("tables"))

    def drop_table(self, name: str) -> None:
        self._home.write("drop_table", encode_name(name, "table"))

    def _find(self, name: str) -> Any:
        """The collection's id, or its marker if it is spread."""
        encode_name(name, "collection")
        try:
            return self._home.read("find_collection", name)
        except NotFoundError:
            return self._read_latest("find_collection", name)

    def _parts(self, marker: Marker) -> list[Address]:
        return [Address(shard, marker["prefix"]) for shard in self._shards]

    def _handle(self, name: str, found: int | Marker) -> Collection:
        subject = self.name, name
        if isinstance(found, int):
            return RemoteCollection(subject, self._home, found)
        for shard, sequence in zip(self._shards, found["made"], strict=True):
            shard.saw(sequence)
        parts = zip(self._parts(found), found["ids"], strict=True)
        return RemoteSpread(subject, [RemoteCollection(subject, part, id) for part, id in parts])

    def collection(self, name: str) -> Collection:
        return self._handle(name, self._find(name))

    def collections(self) -> list[str]:
        return list(self._home.read("collections"))

    def create_collection(
        self, name: str, columns: Iterable[Column], exist_ok: bool = False, *, spread: bool = False
    ) -> Collection:
        encode_name(name, "collection")
        named = changes.by_name(columns)
        if not spread:
            return self._handle(name, self._home.write("create_collection", name, list(named.values()), bool(exist_ok)))
        require_spreadable(named)
        marker, created = self._read_latest("spread_markers").get(name), False
        if marker is None:
            marker, created = self._create_spread(name, list(named.values()))
        collection = self._handle(name, marker)
        changes.require_same(name, collection._schema(), named, exist_ok or created)
        return collection

    def _create_spread(self, name: str, columns: list[Column]) -> tuple[Marker, bool]:
        """The parts come first, under a prefix of their own, so that clients that race share none."""
        owner = self._home.prefix[1:] + b"~" + os.urandom(8).hex().encode() + HIDDEN
        own: Marker = {"prefix": bytes([len(owner)]) + owner}
        own["ids"] = [part.write("create_collection", name, columns, False) for part in self._parts(own)]
        own["made"] = [shard.seen for shard in self._shards]
        try:
            marker = self._home.write("mark_spread", name, own)
        except InvalidInputError:
            self._drop_parts(own)
            raise
        if marker != own:
            self._drop_parts(own)
        return marker, marker == own

    def _drop_parts(self, marker: Marker) -> None:
        for part in self._parts(marker):
            part.write("drop_tenant")

    def _drop_spread(self, name: str, marker: Marker) -> None:
        """The marker goes last, so a call that was cut off can be made again."""
        self._drop_parts(marker)
        self._home.write("unmark_spread", name, marker)

    def drop_collection(self, name: str) -> None:
        self._home.shard.catch_up()
        if isinstance(found := self._find(name), int):
            self._home.write("drop_collection", name)
        else:
            self._drop_spread(name, found)

    def _drop(self) -> bool:
        """Whether there was anything to drop."""
        markers = self._read_latest("spread_markers")
        for name, marker in markers.items():
            self._drop_spread(name, marker)
        return bool(self._home.write("drop_tenant") or markers)

    def usage(self) -> Usage:
        parts = [part for marker in self._home.read("spread_markers").values() for part in self._parts(marker)]
        return Usage(*map(sum, zip(*(each.read("usage") for each in (self._home, *parts)), strict=True)))

    def quota(self) -> Quota:
        return Quota(**self._home.read("quota") or {})

    @property
    def jobs(self) -> NoReturn:
        raise not_offered("jobs")

    def search_report(self, top: int = 20) -> NoReturn:
        raise not_offered("search analytics")

    def snapshot(self) -> NoReturn:
        raise not_offered("snapshots")

    def transaction(self) -> NoReturn:
        raise not_offered("transactions")

    def transact(self, function: Callable[..., object], attempts: int = 100) -> NoReturn:
        raise not_offered("transactions")
