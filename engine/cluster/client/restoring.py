"""Bringing a whole point into a cluster, tenant by tenant, from a local store that it has been restored to.

A tenant may be in use as soon as it has arrived, so a restore that fails takes nothing back. It keeps a note in the
cluster of how far it has come, and the next restore of the same point goes on from there.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from keyrange.abstract import AbstractStore
from keyrange.backups.point import BackupPoint
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.moving import import_at
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.tenant import RemoteTenant, address_of, drop_tenant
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
from keyrange.records.members import collection_start
from keyrange.shards.store import ShardedStore
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tenancy.transfer import Export, write_export

# The hidden tenant, on the first shard, that has the note; and the note's table and key.
NOTE_PREFIX, NOTE = b"\x09~restore" + HIDDEN, "note"


class RestoreNote(NamedTuple):
    """The point's id and time, and how many of its tenants, in sorted order, have arrived whole."""

    point: int
    time: datetime
    done: int


class ClusterRestore:
    def __init__(self, cluster: AbstractStore, shards: Sequence[RemoteShard]) -> None:
        self._cluster, self._shards, self._own = cluster, shards, Address(shards[0], NOTE_PREFIX)

    def _notes(self) -> Any:
        return RemoteTenant(self._shards, self._own).table(NOTE, keys="str", values="msgpack")

    def unfinished(self) -> RestoreNote | None:
        """The restore that has left the cluster's tenants, or None if it has none. Raises if they are not from one."""
        for shard in self._shards:
            shard.catch_up()
        if not (tenants := self._cluster.tenants()):
            return None
        if not self._own.read("exists") or (note := self._notes().get(NOTE)) is None:
            raise InvalidInputError(
                f"the cluster has tenants, such as {tenants[0]!r}; a whole point needs a cluster without any"
            )
        return RestoreNote(*note)

    def run(self, store: LocalStore, point: BackupPoint, progress: Progress | None) -> None:
        earlier = self.unfinished()
        if earlier is not None and (earlier.point, earlier.time) != (point.id, point.time):
            raise InvalidInputError(
                f"the cluster has tenants from a restore of point {earlier.point}, of {earlier.time:%F %T} UTC, that "
                "was cut off; restore that point to finish it, or drop them all"
            )
        home, prefixes = insides_of(store)[0], list(map(tenant_prefix, store.tenants()))
        if isinstance(store, ShardedStore) and any(spread_names(LiveScope(home, prefix)) for prefix in prefixes):
            # Each part of a spread collection then has the records that belong on the cluster's shard of that number.
            store.reshard(len(self._shards))
        notes, first = self._notes(), 0 if earlier is None else earlier.done
        if earlier is not None:
            drop_tenant(self._shards, address_of(self._shards, prefixes[first]))
        for done, prefix in enumerate(prefixes[first:], first):
            notes.put(NOTE, list(RestoreNote(point.id, point.time, done)))
            if progress is not None:
                progress(done, len(prefixes))
            _copy_tenant(home, prefix, self._shards)
        self._own.write("drop_tenant")
        if progress is not None:
            progress(1, 1)


def _copy_tenant(home: Home, prefix: bytes, shards: Sequence[RemoteShard]) -> None:
    now, address = LiveScope(home, prefix).snapshot(), address_of(shards, prefix)
    if keys := list(filter(is_exported, now.table_keys())):
        _copy_tables(now, keys, address)
    for name in spread_names(now):
        _copy_spread(home, name, shards, address)
    # Last, since the quota may have been lowered to less than the tenant holds.
    if settings := list(settings_of(now)):
        address.write("restore_settings", items=settings)
    if unfinished := [entry["id"] for entry in ledger.entries(now) if entry["status"] in ledger.UNFINISHED]:
        logger().warning("tenant %r comes without its unfinished jobs: %s", tenant_name(prefix), ", ".join(unfinished))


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
