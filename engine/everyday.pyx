"""The compiled bases of Tenant, Snapshot and Transaction, for what a service does in every request.

Their named public methods stay Python functions, since users inspect and mock those, and hand over to these.
"""

from keyrange.host.guards cimport has_claims
from keyrange.keyfile.bytes cimport prefetch
from keyrange.tables.livecore cimport LiveCore
from keyrange.tables.snapshotcore cimport SnapshotCore, uninitialised
from keyrange.tables.transactioncore cimport TransactionCore

from keyrange.tables.misuse.nesting import refuse_nested
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope


cdef class ScopedCalls:
    cdef readonly object _scope
    # Where the last table that was asked for is. It is only prefetched, while the scope that has it is waited for.
    cdef const char* table_hint

    def __init__(self, scope):
        self._scope = scope

    def _table(self, name, keys, values, create, ttl, compress):
        if (values is None or type(values) is str) and (keys is None or type(keys) is str or type(keys) is type):
            return self.table_in_scope(name, keys, values, create, ttl, compress)
        return self._annotated_table(name, keys, values, create, ttl, compress)

    def _stored_table(self, name, keys, values, create, ttl, compress):
        return self.table_in_scope(name, keys, values, create, ttl, compress)

    cdef inline object table_in_scope(self, name, keys, values, create, ttl, compress):
        if not isinstance(self, TenantCalls):
            return (<SnapshotCore?>self._scope).named(name, keys, values, create, ttl, compress)
        prefetch(self.table_hint)
        prefetch(self.table_hint + 64)
        table = (<LiveCore?>self._scope).named(name, keys, values, create, ttl, compress)
        self.table_hint = <const char*><void*>table
        return table

    def __copy__(self):
        return self


cdef class SnapshotCalls(ScopedCalls):
    cdef readonly object _home  # None in a transaction, whose scope has it.

    def __enter__(self):
        return self

    def __exit__(self, kind, _error=None, _traceback=None):
        (<SnapshotCore?>self._scope).close()


cdef class TransactionCalls(SnapshotCalls):
    def __exit__(self, kind, _error=None, _traceback=None):
        cdef TransactionCore scope = <TransactionCore?>self._scope
        try:
            if kind is None:
                if has_claims() and scope.has_writes:
                    refuse_nested((scope.home.folder.identity, scope.prefix))
                scope.commit_all()
        finally:
            scope.close()


cdef class TenantCalls(ScopedCalls):
    """A subclass names the public classes of its snapshots and transactions in `_snapshot_type` and the like."""

    def _snapshot(self):
        cdef LiveCore live = <LiveCore?>self._scope
        cdef SnapshotCore scope
        if live.only_engine is None:
            scope = live.snapshot()
        else:
            scope = uninitialised(SnapshotScope)
            scope.begin(live.only_engine, live.prefix, live.tag, True)
        cdef SnapshotCalls front = uninitialised(self._snapshot_type)
        front._home = live.home
        return handed_out(front, scope, live)

    def _transaction(self):
        cdef LiveCore live = <LiveCore?>self._scope
        cdef TransactionCore scope
        if live.only_engine is None or live.readonly:
            scope = live.begin()
        else:
            scope = uninitialised(TransactionScope)
            scope.begin_writing(live.only_engine, live.prefix, live.tag, live.home)
        return handed_out(uninitialised(self._transaction_type), scope, live)


cdef object handed_out(ScopedCalls front, SnapshotCore scope, LiveCore live):
    SnapshotCore.hand_out(scope, None if live.permit is None else live.guard)
    front._scope = scope
    return front
