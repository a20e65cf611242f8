"""Making a sharded store of copies of a cluster's shards.

Both place tenants and spread records alike. But a cluster has no router, its replicas keep notes of their stream, and
the parts of each spread collection are under a prefix of their own, which the collection's marker names.
"""

import os
from functools import partial
from itertools import groupby

from keyrange.collections.directory import marker_key, spread_names
from keyrange.host.guards import Closing
from keyrange.instance.creation import make_store_in
from keyrange.instance.engine import Engine
from keyrange.instance.settings import Settings
from keyrange.jobs import ledger
from keyrange.jobs.queue import JobQueue
from keyrange.keyfile.fs import Folder
from keyrange.meta.names import APPLIED, IDENTITY, ROUTER, is_member, is_tenant, parts_prefix, prefix_of
from keyrange.records.definition import STATE
from keyrange.records.members import collection_start, member_key
from keyrange.shards.home import ShardMap, Shards
from keyrange.shards.parts import Spreading
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.loading import loading
from keyrange.tables.transaction import TransactionScope, transact_in
from keyrange.tenancy.transfer import table_copies


def adopt_shards(root: Folder, count: int) -> None:
    """`root` has only the shards' folders. Nobody else may open it, and it is of no use if this is cut off."""
    settings = Settings(sync=False, auto_compact=False)
    make_store_in(root, ROUTER, settings.log_size)
    with Closing(Shards(root.path, count, settings, create=False, repairing=True)) as home:
        home.set_map(ShardMap(count))
        queue, owners = JobQueue(home, home.router), dict[bytes, bytes]()
        for prefix in (prefix for engine in home.engines() for prefix in engine.tenant_prefixes()):
            scope = LiveScope(home, prefix)
            for name in spread_names(scope):
                if (parts := _adopt_marker(home, scope, name)) is not None:
                    owners[parts] = prefix
            if any(entry["status"] in ledger.UNFINISHED for entry in ledger.entries(scope.snapshot())):
                with queue.enqueuing(prefix):
                    pass
        for engine in home.engines():
            notes = sorted(key for key in engine.table_keys() if _is_clusters_own(key))
            _copy_parts(engine, owners)
            for prefix, keys in groupby(notes, prefix_of):
                transact_in(engine, prefix, partial(TransactionScope.drop, keys=list(keys)))
            engine.folder.remove(IDENTITY)
            engine.sync()


def _is_clusters_own(key: bytes) -> bool:
    return not is_tenant(prefix := prefix_of(key)) or key == prefix + APPLIED


def _adopt_marker(home: Shards, scope: LiveScope, name: str) -> bytes | None:
    """Returns the prefix that the collection's parts are under, or None if it is left out."""
    marker = scope.find(key := marker_key(scope.prefix, name))
    assert marker is not None
    prefix: bytes = marker[b""]["prefix"]
    state = member_key(collection_start(prefix, name), STATE)
    # Each shard is of a moment of its own, so a collection that was being created or dropped may lack some parts.
    if any(LiveScope(engine, prefix).snapshot().identity(state) is None for engine in home.engines()):
        scope.atomic(partial(TransactionScope.drop, keys=[key]))
        return None
    marker.put(b"", Spreading(home.map().shards)._asdict())
    return prefix


def _copy_parts(engine: Engine, owners: dict[bytes, bytes]) -> None:
    """`owners` has, by the prefix of a collection's parts, that of its tenant."""
    # One mask serves for all, since the ids of a collection's members are derived from each other.
    mask = int.from_bytes(os.urandom(8)) & ~1
    with loading(engine) as load:
        for prefix, owner in sorted(owners.items(), key=lambda pair: pair[1]):
            now = LiveScope(engine, prefix).snapshot()
            load.add_new_tables(
                [
                    (parts_prefix(owner) + key.removeprefix(prefix), was._replace(id=was.id ^ mask), copy)
                    for key, was, copy in table_copies(now, filter(is_member, now.table_keys()))
                ]
            )
