"""The pickles of what belongs to a plain or a sharded store: tenants, tables, and the scopes behind collections.

Unpickling opens the store and looks nothing up in it. A handle whose table or access key has gone raises when it is
used, as the original would, because an error while unpickling a task would take the pool's worker down.
"""

import os
from collections.abc import Callable
from datetime import datetime
from typing import NoReturn
from weakref import WeakKeyDictionary

from keyrange.abstract import AbstractStore
from keyrange.errors import StorageError
from keyrange.instance.engine import Home
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.meta.rows import Identity
from keyrange.references import Recipe, SharedOpening, StoreOrigin, pickle_by_reference, shared_opening
from keyrange.scoped import Snapshot, Transaction
from keyrange.tables.handle import table_identity, table_key, table_scope
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Table
from keyrange.tables.transaction import TransactionScope
from keyrange.tenant import Tenant, scope_of_tenant

# A handle knows its store's Home, and not the store.
origins: WeakKeyDictionary[Home, StoreOrigin] = WeakKeyDictionary()


class SharedFolder(SharedOpening):
    """`lend` makes a store that can be closed without closing `store`, and `handle` a tenant of it."""

    def __init__(
        self,
        store: AbstractStore,
        home: Home,
        lend: Callable[[], AbstractStore],
        handle: Callable[[LiveScope], Tenant],
        settle: Callable[[], None],
    ) -> None:
        self._store, self.home, self.lend, self.handle, self._settle = store, home, lend, handle, settle

    def is_current(self) -> bool:
        return _is_in_place(self.home.folder)

    def settle(self) -> None:
        self._settle()

    def close(self) -> None:
        self._store.close()


def _is_in_place(folder: Folder) -> bool:
    """Whether the folder's path still leads to the files that were opened."""
    try:
        with storage_errors():
            status = os.stat(folder.path)
        folder.require_anchors()
    except StorageError:
        return False
    return (status.st_dev, status.st_ino) == folder.identity


def origin_of(home: Home) -> StoreOrigin:
    # A backup has the id of its store, so one that has taken the folder's place would pass for it when unpickled.
    if not _is_in_place(home.folder):
        raise home.folder.replaced()
    return origins[home]


def store_from(origin: StoreOrigin) -> AbstractStore:
    shared: SharedFolder = shared_opening(origin)
    return shared.lend()


def _scope_recipe(scope: LiveScope) -> Recipe:
    scope.home.engine_for(scope.prefix).require_open()
    # The permit is the name of the access key's table, from which the secret cannot be told.
    return scope_from, (origin_of(scope.home), scope.prefix, scope.permit, scope.readonly, scope.expires)


def scope_from(
    origin: StoreOrigin, prefix: bytes, permit: bytes | None, readonly: bool, expires: datetime | None = None
) -> LiveScope:
    scope = LiveScope(shared_opening(origin).home, prefix, permit=permit, readonly=readonly)
    scope.expires = expires
    return scope


def tenant_recipe(tenant: Tenant) -> Recipe:
    return tenant_from, _scope_recipe(scope_of_tenant(tenant))[1]


def tenant_from(
    origin: StoreOrigin, prefix: bytes, permit: bytes | None, readonly: bool, expires: datetime | None = None
) -> Tenant:
    shared: SharedFolder = shared_opening(origin)
    scope = LiveScope(shared.home, prefix, permit=permit, readonly=readonly)
    scope.expires = expires
    return shared.handle(scope)


def _table_recipe(table: Table) -> Recipe:
    return table_from, (table_scope(table), table_key(table), table_identity(table))


def table_from(scope: LiveScope, key: bytes, identity: Identity) -> Table:
    return Table(scope, key, scope.tag, identity, scope.home.engine_for(scope.prefix).follower, scope.permit)


def _refuse(_: object) -> NoReturn:
    raise TypeError(
        "a snapshot or a transaction cannot be pickled, nor can its tables and collections, since it exists only in "
        "this process; pickle the tenant, and start one from that"
    )


pickle_by_reference(LiveScope, _scope_recipe)
pickle_by_reference(Tenant, tenant_recipe)
pickle_by_reference(Table, _table_recipe)
for _moment in Snapshot, Transaction, SnapshotScope, TransactionScope:
    pickle_by_reference(_moment, _refuse)
