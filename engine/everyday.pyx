"""The methods of stores, tenants, snapshots and transactions that a service calls for every request.

Each does so little that a Python frame would double its cost. The public classes derive from these.
"""

from keyrange.host.guards cimport has_claims
from keyrange.tables.livecore cimport LiveCore, TenantCache
from keyrange.tables.snapshotcore cimport SnapshotCore
from keyrange.tables.transactioncore cimport TransactionCore

from keyrange.tables.nesting import refuse_nested
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope


cdef class StoreCalls:
    """A subclass says in `_most_handles` how many are kept."""

    cdef readonly TenantCache _tenants

    def __cinit__(self):
        self._tenants = TenantCache(self._most_handles)

    def tenant(self, name, create=True):
        """A handle confined to this tenant. The tenant exists once it has a table, collection or setting."""
        kept = self._tenants.tenants.get(name) if create and type(name) is str else None
        return self._open_tenant(name, create) if kept is None else kept


cdef class ScopedCalls:
    cdef readonly object _scope

    def __init__(self, scope):
        self._scope = scope

    def table(self, name, *, keys=None, values=None, create=True):
        """Opens a table, or creates it with these types: "bytes", "str" or "tuple"; "bytes" or "msgpack"."""
        if isinstance(self._scope, LiveCore):
            return (<LiveCore>self._scope).named(name, keys, values, create)
        return (<SnapshotCore?>self._scope).named(name, keys, values, create)


cdef class SnapshotCalls(ScopedCalls):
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

    def collection(self, name):
        kept = (<LiveCore?>self._scope).kept_collection(name)
        return self._open_collection(name) if kept is None else kept

    def snapshot(self):
        """The tenant as it is at this call, for use in a `with` block. Nothing is copied."""
        cdef LiveCore live = <LiveCore?>self._scope
        cdef SnapshotCore scope
        if live.only_engine is None:
            scope = live.snapshot()
        else:
            scope = SnapshotCore.__new__(SnapshotScope)
            scope.begin(live.only_engine, live.prefix, live.tag, True)
        return handed_out(SnapshotCalls.__new__(self._snapshot_type), scope, live)

    def transaction(self):
        """Starts a transaction, for a `with` block whose end commits it.

        That raises ConflictError if something that the transaction read has changed.
        """
        cdef LiveCore live = <LiveCore?>self._scope
        cdef TransactionCore scope
        if live.only_engine is None or live.readonly:
            scope = live.begin()
        else:
            scope = TransactionCore.__new__(TransactionScope)
            scope.begin_writing(live.only_engine, live.prefix, live.tag, live.home)
        return handed_out(TransactionCalls.__new__(self._transaction_type), scope, live)


cdef object handed_out(ScopedCalls front, SnapshotCore scope, LiveCore live):
    SnapshotCore.hand_out(scope, None if live.permit is None else live.guard)
    front._scope = scope
    return front
