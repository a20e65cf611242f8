"""A tenant in a cluster."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

from keyrange.abstract import AbstractTenant
from keyrange.caches import remember
from keyrange.checks import encode_name
from keyrange.cluster.client.address import Address, not_offered
from keyrange.cluster.client.analytics import flush_searches
from keyrange.cluster.client.collection import RemoteBackend, create_on
from keyrange.cluster.client.jobs import jobs_at
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.spread import RemoteSpreadCollections
from keyrange.cluster.client.standing import change_standing, request_rate, standings_of
from keyrange.cluster.client.table import RemoteTable
from keyrange.cluster.formats import is_of_first_format
from keyrange.collections.front import Collection, backend_of
from keyrange.collections.placement import shard_for
from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.indexing import changes
from keyrange.jobs.front import Jobs
from keyrange.meta.names import tenant_name
from keyrange.meta.rows import Identity
from keyrange.records.columns import Column
from keyrange.scoped import Usage
from keyrange.tables.arguments import options_of
from keyrange.tables.directory import no_such_table
from keyrange.tenancy.analytics import SearchReport, report_of
from keyrange.tenancy.quota import Quota
from keyrange.tenancy.rights import ALL_RIGHTS, Rights
from keyrange.tenant import Tenant

# How many handles of collections the handle of one access key keeps.
KEPT_COLLECTIONS = 64


def address_of(shards: Sequence[RemoteShard], prefix: bytes) -> Address:
    return Address(shards[shard_for(prefix[1:], len(shards))], prefix)


def drop_tenant(shards: Sequence[RemoteShard], address: Address) -> bool:
    """Drops the tenant, its spread collections first. Returns whether there was anything to drop."""
    spread = RemoteSpreadCollections(shards, address)
    markers = spread.markers()
    for name, marker in markers.items():
        spread.drop(name, marker)
    return bool(change_standing(address, "drop_tenant") or markers)


# It has all the public methods of a Tenant, and programs written for version 0.1.0 may ask whether it is one.
@Tenant.register
class RemoteTenant(AbstractTenant):
    """A replica may lag, so a table or collection that seems missing is looked for again on one with every write."""

    def __init__(self, shards: Sequence[RemoteShard], address: Address, rights: Rights = ALL_RIGHTS) -> None:
        self._shards, self._address, self._rights = shards, address, rights
        self._spread = RemoteSpreadCollections(shards, address)
        # By name, each handle of a collection, and what a replica said of that when it was made.
        self._kept: dict[str, tuple[list[Any], Collection]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteTenant, (self._shards, self._address, self._rights)

    @property
    def name(self) -> str:
        return tenant_name(self._address.prefix)

    def _stored_table(self, name: str, keys: Any, values: Any, create: bool, ttl: Any, compress: Any) -> Any:
        encoded = encode_name(name, "table")
        wanted = options_of(keys, values, ttl, compress)
        if wanted.compress:
            raise not_offered("compression")
        new = wanted.identity(0)
        found = self._find_table(encoded, new)
        if found is None and create and not self._address.readonly:
            ttl_if_given = [] if new.ttl is None else [new.ttl]
            found = self._address.write("create_table", encoded, new.keys, new.values, *ttl_if_given)
        elif found is None:
            self._address.shard.catch_up()
            found = self._find_table(encoded, new)
        if found is None:
            raise no_such_table(self._address.prefix + encoded)
        wanted.require(self._address.prefix + encoded, Identity(*found))
        return RemoteTable(self._address, encoded, Identity(*found))

    def _find_table(self, name: bytes, expected: Identity) -> Any:
        """The fields of the table's identity, or None."""
        if is_of_first_format(expected):
            # Nodes of any version answer this, but they refuse it for a table that an old client would misread.
            with suppress(InvalidInputError):
                return self._address.read("find_table", name)
        return self._address.read("describe_table", name)

    def tables(self) -> list[str]:
        return list(self._address.read("tables"))

    def drop_table(self, name: str) -> None:
        self._address.write("drop_table", encode_name(name, "table"))

    def _find(self, name: str, operation: str = "find_collection") -> Any:
        """The collection's id, or its marker if it is spread."""
        encode_name(name, "collection")
        try:
            return self._address.read(operation, name)
        except NotFoundError:
            return self._address.read_latest(operation, name)

    def _whole(self, name: str, id: int) -> Collection:
        return Collection(RemoteBackend((self.name, name), self._address, id))

    def collection(self, name: str) -> Collection:
        if self._address.permit is None:
            return self._handle(name, self._find(name))
        # A service keeps what it knows of the columns by handle. As on a local store, it gets the same one while those
        # stay the same. Nodes of version 0.1.0 cannot tell that, but they have no keys either.
        found, kept = self._find(name, "open_collection"), self._kept.get(name)
        if kept is None or kept[0] != found or found[1] is None:
            kept = remember(self._kept, name, (found, self._handle(name, found[0])), KEPT_COLLECTIONS)
        return kept[1]

    def _handle(self, name: str, found: Any) -> Collection:
        return self._whole(name, found) if isinstance(found, int) else Collection(self._spread.backend(name, found))

    def collections(self) -> list[str]:
        return list(self._address.read("collections"))

    def create_collection(
        self,
        name: str,
        columns: Iterable[Column],
        exist_ok: bool = False,
        *,
        spread: bool = False,
        indexes: Iterable[Sequence[str]] = (),
        published: bool = True,
    ) -> Collection:
        encode_name(name, "collection")
        wanted = changes.blueprint_of(columns, indexes, published)
        if spread:
            return self._spread.create(name, wanted, exist_ok)
        if self._address.readonly:
            # As on a local store, `exist_ok` works where nothing can be written.
            with suppress(NotFoundError):
                found = self.collection(name)
                changes.require_same(name, backend_of(found).schema(), wanted.columns, exist_ok)
                return found
        return self._whole(name, create_on(self._address, name, wanted, exist_ok))

    def drop_collection(self, name: str) -> None:
        self._address.require_writable()
        self._address.shard.catch_up()
        if isinstance(found := self._find(name), int):
            self._address.write("drop_collection", name)
        else:
            self._spread.drop(name, found)

    def usage(self) -> Usage:
        return Usage(*self._spread.usage_with(self._address.read("usage")))

    def check_access(self) -> None:
        self._address.shard.require_open()
        if self._address.permit is not None:
            standings_of(self._address).check_access(self._address)

    def count_request(self) -> None:
        self._address.shard.require_open()
        standings_of(self._address).count_request(self._address)

    @property
    def rights(self) -> Rights:
        return self._rights

    def quota(self) -> Quota:
        # The rate of requests comes apart, since a client of version 0.1.0 would fail at it among the others.
        limits, requests = self._address.read("quota"), request_rate(self._address)
        return Quota(**limits or {}, requests_per_second=None if requests is None else requests[0])

    @property
    def jobs(self) -> Jobs:
        return jobs_at(self._address)

    def search_report(self, top: int = 20) -> SearchReport:
        flush_searches(self._address)
        return report_of(self._address.read("analytics"), top)

    def cursor(self) -> NoReturn:
        raise not_offered("histories of changes")

    def changes(self, after: str | None = None, wait: float | timedelta | None = None) -> NoReturn:
        raise not_offered("histories of changes")

    def snapshot(self) -> NoReturn:
        raise not_offered("snapshots")

    def transaction(self) -> NoReturn:
        raise not_offered("transactions")

    def transact(self, function: Callable[..., object], attempts: int = 100) -> NoReturn:
        raise not_offered("transactions")
