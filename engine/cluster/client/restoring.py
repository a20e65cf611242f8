"""Bringing a whole point into a cluster, tenant by tenant, from a local store that it has been restored to.

A tenant may be in use as soon as it has arrived, so a restore never drops or replaces any data. It keeps a note in the
cluster of each tenant that it begins, and the next restore of the same point goes on from there. A name proves nothing,
since its tenant may have been dropped and made anew. So a tenant that has arrived is known by its traces, and one that
was cut off must hold nothing but what the point has.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

from keyrange.abstract import AbstractStore, AbstractTenant
from keyrange.backups.point import BackupPoint
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.moving import import_at
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.tenant import RemoteTenant, address_of
from keyrange.cluster.parts import new_parts_prefix
from keyrange.cluster.transfers.settings import settings_of
from keyrange.collections.directory import spread_names
from keyrange.compaction.compactor import Progress
from keyrange.errors import Error, InvalidInputError
from keyrange.instance.background import logger
from keyrange.instance.engine import Home
from keyrange.jobs import ledger
from keyrange.keyfile.locks import scratch_folder
from keyrange.localstore import LocalStore, insides_of
from keyrange.meta.names import HIDDEN, is_exported, parts_prefix, tenant_name, tenant_prefix
from keyrange.records import wire
from keyrange.records.members import collection_start
from keyrange.shards.store import ShardedStore
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tenancy.quota import Quota, limits_of
from keyrange.tenancy.transfer import Export, write_export

# The hidden tenant, on the first shard, that has the notes; and their table, which goes by the tenants' names.
NOTE_PREFIX, NOTES = b"\x09~restore" + HIDDEN, "notes"
# Each trace takes a round trip, so of a tenant's tables, and of its collections, only so many are noted.
MOST_TRACED = 16


class RestoreNote(NamedTuple):
    """The point's id and time, and the traces that a tenant had when it arrived; None while it is on its way."""

    point: int
    time: datetime
    traces: list[Any] | None


class ClusterRestore:
    def __init__(self, cluster: AbstractStore, shards: Sequence[RemoteShard]) -> None:
        self._cluster, self._shards, self._own = cluster, shards, Address(shards[0], NOTE_PREFIX)

    def _notes(self) -> Any:
        return RemoteTenant(self._shards, self._own).table(NOTES, keys="str", values="msgpack")

    def _address(self, name: str) -> Address:
        return address_of(self._shards, tenant_prefix(name))

    def _tenants(self) -> list[str]:
        for shard in self._shards:
            # An import of a restore that was killed may still be under way.
            shard.await_stream()
        return self._cluster.tenants()

    def unfinished(self) -> dict[str, RestoreNote]:
        """The notes of the tenants that a restore has left. Raises if the cluster has tenants, and none of those."""
        if not (tenants := set(self._tenants())):
            return {}
        notes = {name: RestoreNote(*note) for name, note in self._notes().scan()} if self._own.read("exists") else {}
        left = {name: note for name, note in notes.items() if name in tenants and self._is_still_noted(name, note)}
        if not left:
            raise InvalidInputError(
                f"the cluster has tenants, such as {min(tenants)!r}; a whole point needs a cluster without any"
            )
        return left

    def _is_still_noted(self, name: str, note: RestoreNote) -> bool:
        return note.traces is None or any(trace in note.traces for trace in self._traces(name, note.traces))

    def _traces(self, name: str, earlier: list[Any] | None = None) -> Iterator[list[Any]]:
        """The ids of what the tenant has, which no later tenant of that name gets; and last, its quota.

        With `earlier`, it looks only at the tables and collections that those traces name.
        """
        tenant, address = self._cluster.tenant(name), self._address(name)
        for operation, names in ("describe_table", tenant.tables()), ("find_collection", tenant.collections()):
            traced = names[:MOST_TRACED] if earlier is None else [each[1] for each in earlier if each[0] == operation]
            for each in set(traced).intersection(names):
                yield [operation, each, address.read(operation, each.encode() if "table" in operation else each)]
        yield from (["key", key.id] for key in self._cluster.access_keys(name))
        if (analytics := address.read("analytics_table")) is not None:
            yield ["analytics", analytics]
        yield ["quota", limits_of(tenant.quota())]

    def run(self, store: LocalStore, point: BackupPoint, progress: Progress | None) -> None:
        left, names = self.unfinished(), store.tenants()
        for note in left.values():
            if (note.point, note.time) != (point.id, point.time):
                raise InvalidInputError(
                    f"the cluster has tenants from a restore of point {note.point}, of {note.time:%F %T} UTC, that "
                    "was cut off; restore that point to finish it, or drop them all"
                )
        if strangers := set(self._cluster.tenants()).intersection(names).difference(left):
            raise _in_the_way(min(strangers))
        for name, note in left.items():
            if note.traces is None and not _is_part_of(self._cluster, store, name):
                raise _in_the_way(name)
        home = insides_of(store)[0]
        if isinstance(store, ShardedStore) and any(spread_names(LiveScope(home, tenant_prefix(n))) for n in names):
            # Each part of a spread collection then has the records that belong on the cluster's shard of that number.
            store.reshard(len(self._shards))
        if not left:
            self._own.write("drop_tenant")
        notes, arrived = self._notes(), {name for name, note in left.items() if note.traces is not None}
        for done, name in enumerate(names):
            if name in arrived:
                continue
            if progress is not None:
                progress(done, len(names))
            if name not in left and self._address(name).read_latest("exists"):
                raise _in_the_way(name)
            notes.put(name, list(RestoreNote(point.id, point.time, None)))
            if _copy_tenant(home, tenant_prefix(name), self._shards, is_begun=name in left):
                # Another tenant may have the same quota, so that is kept only for want of any other trace.
                traces = list(self._traces(name))
                notes.put(name, list(RestoreNote(point.id, point.time, traces[:-1] or traces)))
                arrived.add(name)
        if missing := arrived.difference(self._tenants()):
            raise InvalidInputError(f"tenant {min(missing)!r} was dropped during the restore; restore the point again")
        self._own.write("drop_tenant")
        if progress is not None:
            progress(1, 1)


def _in_the_way(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"the cluster's tenant {name!r} has something that is not from this point, and is left as it is; export it if "
        "it is needed, drop it, and restore the point again"
    )


def _is_part_of(cluster: AbstractStore, store: LocalStore, name: str) -> bool:
    """Whether all that the cluster's tenant has is as in the store, and all of the store's that comes in one write."""
    found, wanted = cluster.tenant(name), store.tenant(name)
    tables, collections = found.tables(), found.collections()
    whole = set(wanted.collections()).difference(spread_names(LiveScope(insides_of(store)[0], tenant_prefix(name))))
    return (
        found.quota() in (Quota(), wanted.quota())
        and {key.id for key in cluster.access_keys(name)} <= {key.id for key in store.access_keys(name)}
        and (not (tables or collections) or (tables == wanted.tables() and whole <= set(collections)))
        and set(collections) <= set(wanted.collections())
        and _are_equal(_contents(found, tables, collections), _contents(wanted, tables, collections))
    )


def _contents(tenant: AbstractTenant, tables: list[str], collections: list[str]) -> Iterator[Any]:
    for name in tables:
        yield name
        yield from tenant.table(name, create=False).scan()
    for name in collections:
        yield name, (collection := tenant.collection(name)).columns
        yield from collection.scan()


def _are_equal(these: Iterable[Any], those: Iterable[Any]) -> bool:
    # Packed, since a NaN does not equal itself.
    return all(wire.pack(this) == wire.pack(that) for this, that in zip_longest(these, those))


def _copy_tenant(home: Home, prefix: bytes, shards: Sequence[RemoteShard], *, is_begun: bool) -> bool:
    """Returns whether there is anything to copy. Of a tenant that `is_begun`, it copies what has not arrived."""
    now, address = LiveScope(home, prefix).snapshot(), address_of(shards, prefix)
    present = address.read("collections") if is_begun else []
    has_tables = is_begun and (present or address.read("tables"))
    if (keys := list(filter(is_exported, now.table_keys()))) and not has_tables:
        _copy_tables(now, keys, address)
    for name in (spread := spread_names(now)):
        if name not in present:
            _copy_spread(home, name, shards, address)
    # Last, since the quota may have been lowered to less than the tenant holds.
    if settings := list(settings_of(now)):
        address.write("restore_settings", items=settings)
    if unfinished := [entry["id"] for entry in ledger.entries(now) if entry["status"] in ledger.UNFINISHED]:
        logger().warning("tenant %r comes without its unfinished jobs: %s", tenant_name(prefix), ", ".join(unfinished))
    return bool(keys or spread or settings)


def _copy_tables(now: SnapshotScope, keys: list[bytes], address: Address) -> None:
    with scratch_folder(now.engine.folder) as scratch:
        write_export(now, keys, path := scratch.path_of("export"))
        import_at(address, Export(path), replace=False)


def _copy_spread(home: Home, name: str, shards: Sequence[RemoteShard], tenant: Address) -> None:
    own, prefix = parts_prefix(tenant.prefix), new_parts_prefix(tenant.prefix)
    parts = [Address(shard, prefix) for shard in shards]
    try:
        for part in parts:
            engine = home.shard(part.shard.number)
            assert engine is not None
            now = LiveScope(engine, own).snapshot()
            _copy_tables(now, [key for key in now.table_keys() if key.startswith(collection_start(own, name))], part)
        ids = [part.read("find_collection", name) for part in parts]
        marker = {"prefix": prefix, "ids": ids, "made": [shard.seen for shard in shards]}
        if tenant.write("mark_spread", name, marker) != marker:
            raise InvalidInputError(f"another client has created collection {name!r} meanwhile")
    except Exception:
        # Nothing else would ever find parts that have no marker.
        with suppress(Error):
            for part in parts:
                part.write("drop_tenant")
        raise
