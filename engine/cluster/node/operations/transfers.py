"""Exporting and importing a tenant, and restoring its settings."""

import errno
from collections.abc import Iterator
from functools import partial
from typing import Any

from keyrange.cluster.node.operations.operation import IncomingWrite, Operation, as_read, as_write
from keyrange.cluster.transfers.settings import put_settings
from keyrange.cluster.transfers.tables import as_items, from_items
from keyrange.encoding.codec import pack_value
from keyrange.errors import CorruptionError, InvalidInputError, StorageError
from keyrange.keyfile.locks import scratch_folder
from keyrange.keyfile.writing.rewrite import Merge
from keyrange.meta.names import APPLIED, tenant_name
from keyrange.tables.directory import new_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.loading import Load
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import wait_at_barrier
from keyrange.tenancy.importing import Replication, import_into
from keyrange.tenancy.transfer import Export, exported_keys, exported_tables, write_tables


def _export_tenant(scope: SnapshotScope) -> Iterator[list[Any]]:
    return as_items(exported_tables(scope, exported_keys(scope)))


def _import_tenant(scope: LiveScope, write: IncomingWrite, replace: bool) -> None:
    """A second run would give the tables other ids, so the commit also records the sequence, as a transaction does."""
    now, key = scope.snapshot(), scope.prefix + APPLIED
    if (note := now.find(key)) is not None and note[b""] >= write.sequence:
        # A crash just after the commit leaves the barrier up.
        if (barrier := now.rules().barrier) is not None:
            wait_at_barrier(now.engine, scope.prefix, barrier)
        return
    with scratch_folder(now.engine.folder) as scratch:
        write_tables(from_items(write.items), tenant_name(scope.prefix), path := scratch.path_of("the export"))
        _refuse_unknown_collections(export := Export(path))
        replication = Replication(write.new_id, partial(_record, scope.prefix, write.sequence))
        import_into(scope, export, replace=replace, replication=replication)
    # An export without tables may have replaced all. The note alone would keep the tenant in existence.
    if scope.table_keys() == {key}:
        scope.drop_all()


def _refuse_unknown_collections(export: Export) -> None:
    """What a user's file holds must not stop a shard, so it is refused. Clients check the same before they send.

    A release that knows more must therefore add an argument to an import that has any of it. That stops this one,
    which would otherwise refuse what other replicas accept.
    """
    try:
        export.require_known_collections()
    except (StorageError, CorruptionError) as error:
        if isinstance(error, StorageError) and error.errno != errno.ENOTSUP:
            raise
        raise InvalidInputError(f"nothing was imported: {getattr(error, 'strerror', error)}") from None


def _record(prefix: bytes, sequence: int, load: Load) -> None:
    key, rows = prefix + APPLIED, [(b"", pack_value(sequence))]
    if (identity := load.now(prefix).identity(key)) is None:
        load.add_new_tables([(key, new_identity(0, 1), Merge([], True))])
        load.replace_added(key, rows)
    else:
        load.add_sorted(key, identity, lambda sorter: sorter.add_pairs(rows), filtered=True)


READS: dict[str, Operation] = {"export_tenant": as_read(_export_tenant, is_long=True)}
WRITES: dict[str, Operation] = {
    "import_tenant": as_write(_import_tenant, takes_items=True, is_repeatable=True),
    "restore_settings": as_write(lambda scope, write: put_settings(scope, write.items, write.new_id), takes_items=True),
}
